"""A sentence a line, as ``The/DET dog/NOUN``. The last slash of a token starts its tag."""

from collections.abc import Iterable, Iterator

from structnlp.data.formats import text
from structnlp.data.formats.common import Request
from structnlp.data.sentence import Sentence, Source


def split_token(token: str) -> tuple[str, str]:
    """The word and its tag; the word is empty if the token has no slash."""
    word, _, tag = token.rpartition("/")
    return word, tag


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    for sentence in text.read(lines, request):
        words, tags = map(list, zip(*map(split_token, sentence.words), strict=True))
        if not all(words) or (request.gold and not all(tags)):
            tokens = zip(sentence.words, words, tags, strict=True)
            token = next(token for token, word, tag in tokens if not word or (request.gold and not tag))
            raise sentence.error(f"expected word/tag, found {token!r}")
        yield Sentence(words, tags if request.gold else None, source=sentence.source)


def write(sentence: Sentence, source: Source) -> str:
    if sentence.tags is None:
        return source.lines[0] + "\n"
    return " ".join(map("/".join, zip(sentence.words, sentence.tags, strict=True))) + "\n"
