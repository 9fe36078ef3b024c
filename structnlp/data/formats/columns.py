"""CoNLL columns: a word a line, the word first and its label last, with a blank line between sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence

from structnlp.data.formats.common import (
    Request,
    format_confidences,
    is_document_mark,
    join_block,
    pick,
    placed,
    sentence_blocks,
    split_fields,
    split_table,
)
from structnlp.data.sentence import Sentence, Source

# `#` and `#hashtag` are words in real corpora, so only `# key = value` and CoNLL-U's own notes are comments.
_COMMENT = re.compile(r"[ \t]*# ([\w. -]+ = [^\t]*|(sent_id|text) ?=[^\t]*|newdoc|newpar)")
_HEADER = re.compile(r"(?i:words?|tokens?|form|text)\s(.*\s)?([Tt]ags?|[Ll]abels?|TAG|LABEL|pos|ner|chunk)")


def is_note(text: str) -> bool:
    return is_document_mark(text) or _COMMENT.fullmatch(text) is not None


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    first_line = width = tag_column = 0
    names: list[str] = []
    for block in sentence_blocks(lines, is_note, request.path):
        rows = pick(block.lines, block.rows)
        if not first_line:
            first_line, width = block.numbers[block.rows[0]], len(split_fields(rows[0]))
            _refuse_spreadsheet(rows[0], request, first_line)
            tag_column = _tag_column(width, request, first_line)
            names = [f"column{number}" for number in range(2, width + 1)]
        columns = split_table(rows, width)
        if columns is None:
            cells = list(map(split_fields, rows))
            for index, text, row in zip(block.rows, rows, cells, strict=True):
                # A file to be labelled may leave labels out, but a row that starts with a blank has lost its word.
                lacks_only_label = request.gold is None and len(row) == tag_column == width - 1 and text[0] > " "
                if len(row) != width and not lacks_only_label:
                    hint = "; if a word holds spaces, separate the columns with tabs" if len(row) > width else ""
                    cause = f"expected {width} columns as on line {first_line}, found {len(row)}{hint}"
                    raise request.error(cause, block.numbers[index])
            columns = list(map(list, zip(*cells, strict=False)))
        yield Sentence(
            columns[0],
            columns[tag_column][:] if request.gold else None,
            columns=dict(zip(names, map(tuple, columns[1:]), strict=False)),
            source=Source(request.path, request.format, *block, tag_column),
        )


def _refuse_spreadsheet(text: str, request: Request, line: int) -> None:
    """A header or quotes would otherwise pass for words and labels."""
    if _HEADER.fullmatch(text):
        raise request.error("the line names the columns; remove it, as CoNLL columns have no header", line)
    row = split_fields(text)
    if len(row) > 1 and all(re.fullmatch('".+"', cell) for cell in row):
        raise request.error("every column is in quotes; save the file without quoting", line)


def _tag_column(width: int, request: Request, line: int) -> int:
    label = request.label
    if isinstance(label, str) and width > 2 and request.gold:
        raise request.error(f"label={label} names a CoNLL-U column; give a column number from 2 to {width}", line)
    column = label if isinstance(label, int) else request.usual_column or max(width, 2)
    if column == 1:
        raise request.error("label is column 1, which holds the words", line)
    if column > width and request.gold:
        cause = f"expected a label in column {column}, but the line has only {width} (tabs or spaces separate columns)"
        raise request.error(cause, line)
    return min(column - 1, width)  # predictions may go in a new last column


def write(sentence: Sentence, source: Source | None) -> str:
    tags = [] if sentence.tags is None else [sentence.tags]
    confidence = [] if sentence.confidence is None else [format_confidences(sentence.confidence)]
    if source is None:
        return join_block(map("\t".join, zip(sentence.words, *tags, *confidence, strict=True)))

    def answered(columns: Sequence[Sequence[str]], words: slice, first_row: str) -> Iterator[str]:
        cells = list(columns)
        if tags:
            cells[source.tag_column : source.tag_column + 1] = [tags[0][words]]
        separator = " " if len(columns) > 1 and "\t" not in first_row else "\t"
        return map(separator.join, zip(*cells, *(values[words] for values in confidence), strict=True))

    rows = pick(source.lines, source.word_lines)
    if table := split_table(rows, len(split_fields(rows[0]))):
        return join_block(placed(source, answered(table, slice(None), rows[0])))
    one_by_one = (
        next(answered([[cell] for cell in split_fields(row)], slice(word, word + 1), row))
        for word, row in enumerate(rows)
    )
    return join_block(placed(source, one_by_one))
