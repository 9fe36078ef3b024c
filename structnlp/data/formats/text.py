"""Plain text: a tokenised sentence a line, with spaces or tabs between the words."""

from collections.abc import Iterable, Iterator

from structnlp.data.formats.common import Request, is_document_mark, split_tokens
from structnlp.data.sentence import Sentence, Source


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    for number, line in enumerate(lines, 1):
        words = split_tokens(line)
        if words and not (len(words) == 1 and is_document_mark(line)):
            yield Sentence(words, source=Source(request.path, request.format, [line], (number,), [0] * len(words)))
