"""Plain text: a tokenised sentence a line, with spaces or tabs between the words."""

from collections.abc import Iterable, Iterator

from structnlp.data.formats.common import Request, is_blank, is_document_mark, split_tokens
from structnlp.data.sentence import Line, Sentence, Source


def read(lines: Iterable[Line], request: Request) -> Iterator[Sentence]:
    for line in lines:
        words = split_tokens(line.text)
        if not is_blank(line) and not (len(words) == 1 and is_document_mark(line.text)):
            yield Sentence(words, source=Source(request.path, request.format, [line], [0] * len(words)))
