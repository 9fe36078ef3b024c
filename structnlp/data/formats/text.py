"""Plain text: a tokenised sentence a line, with spaces or tabs between the words."""

from collections.abc import Iterable, Iterator

from structnlp.data.formats.common import Request, is_document_mark, split_tokens
from structnlp.data.sentence import Sentence, Source


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    for sentence in read_every_line(lines, request):
        if len(sentence.words) > 1 or (sentence.words and not is_document_mark(sentence.words[0])):
            yield sentence


def read_every_line(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    for number, line in enumerate(lines, 1):
        words = split_tokens(line)
        yield Sentence(words, source=Source(request.path, request.format, [line], (number,), [0] * (len(words) or 1)))
