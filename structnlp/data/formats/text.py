"""Plain text: a tokenised sentence a line, with spaces or tabs between the words."""

from collections.abc import Iterable, Iterator

from structnlp.data.formats.common import Request, is_document_mark, split_tokens
from structnlp.data.sentence import Sentence, Source


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    for sentence in read_every_line(lines, request):
        if sentence.words and not _is_mark(sentence.words):
            yield sentence


def _is_mark(words: list[str]) -> bool:
    """Alone, or with the columns that CoNLL files give it."""
    return is_document_mark(words[0]) and all(word in ("-X-", "O") or is_document_mark(word) for word in words)


def read_every_line(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    for number, line in enumerate(lines, 1):
        words = split_tokens(line)
        yield Sentence(words, source=Source(request.path, request.format, [line], (number,), [0] * (len(words) or 1)))
