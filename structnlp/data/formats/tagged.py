"""A sentence a line, as ``The/DET dog/NOUN``. The last slash of a token starts its tag."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from structnlp.data.formats import text
from structnlp.data.formats.common import Request
from structnlp.data.sentence import Line, Sentence, Source


def split_token(token: str) -> tuple[str, str]:
    """The word and its tag; the word is empty if the token has no slash."""
    word, _, tag = token.rpartition("/")
    return word, tag


def read(lines: Iterable[Line], request: Request) -> Iterator[Sentence]:
    for sentence in text.read(lines, request):
        words, tags = map(list, zip(*map(split_token, sentence.words), strict=True))
        for token, word, tag in zip(sentence.words, words, tags, strict=True):
            if not word or (request.gold and not tag):
                raise sentence.error(f"expected word/tag, found {token!r}")
        yield replace(sentence, words=words, tags=tags if request.gold else None)


def write(sentence: Sentence, source: Source) -> str:
    if sentence.tags is None:
        return source.lines[0].text + "\n"
    return " ".join(f"{word}/{tag}" for word, tag in zip(sentence.words, sentence.tags, strict=True)) + "\n"
