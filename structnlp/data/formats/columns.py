"""CoNLL columns: a word a line, the word first and its label last, with a blank line between sentences."""

import re
from collections.abc import Iterable, Iterator

from structnlp.data.formats.common import (
    Request,
    format_confidence,
    is_document_mark,
    join_block,
    sentence_blocks,
    split_fields,
)
from structnlp.data.sentence import Line, Sentence, Source

# `#` and `#hashtag` are words in real corpora, so only `# key = value` is a comment.
_COMMENT = re.compile(r"# [\w. -]+ = [^\t]*")
_HEADER = re.compile(r"(?i:words?|tokens?|form|text)\s(.*\s)?([Tt]ags?|[Ll]abels?|TAG|LABEL|pos|ner|chunk)")


def is_note(text: str) -> bool:
    return is_document_mark(text) or _COMMENT.fullmatch(text) is not None


def read(lines: Iterable[Line], request: Request) -> Iterator[Sentence]:
    first_row, width, tag_column = None, 0, 0
    for block in sentence_blocks(lines, is_note):
        rows = {i: split_fields(line.text) for i, line in enumerate(block) if line.text and not is_note(line.text)}
        for index, row in rows.items():
            line = block[index]
            if first_row is None:
                _refuse_spreadsheet(row, request, line)
                first_row, width = line, len(row)
                tag_column = _tag_column(width, request, line)
            # A file to be labelled may leave labels out, but a row that starts with a blank has lost its word.
            lacks_only_label = request.gold is None and len(row) == tag_column == width - 1 and line.text[0] > " "
            if len(row) != width and not lacks_only_label:
                hint = "; if a word holds spaces, separate the columns with tabs" if len(row) > width else ""
                cause = f"expected {width} columns as on line {first_row.number}, found {len(row)}{hint}"
                raise request.error(cause, line)
        columns = list(zip(*rows.values(), strict=False))
        yield Sentence(
            list(columns[0]),
            list(columns[tag_column]) if request.gold else None,
            columns={f"column{number}": values for number, values in enumerate(columns[1:], 2)},
            source=Source(request.path, request.format, block, list(rows), tag_column),
        )


def _refuse_spreadsheet(row: list[str], request: Request, line: Line) -> None:
    """A header or quotes would otherwise pass for words and labels."""
    if _HEADER.fullmatch(line.text):
        raise request.error("the line names the columns; remove it, as CoNLL columns have no header", line)
    if len(row) > 1 and all(re.fullmatch('".+"', cell) for cell in row):
        raise request.error("every column is in quotes; save the file without quoting", line)


def _tag_column(width: int, request: Request, line: Line) -> int:
    label = request.label
    if isinstance(label, str) and width > 2 and request.gold:
        raise request.error(f"label={label} names a CoNLL-U column; give a column number from 2 to {width}", line)
    column = label if isinstance(label, int) else max(width, 2)
    if column == 1:
        raise request.error("label is column 1, which holds the words", line)
    if column > (width if request.gold else width + 1):  # predictions may go in a new last column
        cause = f"expected a label in column {column}, but the line has only {width} (tabs or spaces separate columns)"
        raise request.error(cause, line)
    return column - 1


def write(sentence: Sentence, source: Source | None) -> str:
    if source is None:
        lines, word_lines, tag_column = list(sentence.words), list(range(len(sentence))), 1
    else:
        lines, word_lines, tag_column = [line.text for line in source.lines], source.word_lines, source.tag_column
    for word, index in enumerate(word_lines):
        row = split_fields(lines[index]) if source else [lines[index]]
        separator = " " if len(row) > 1 and "\t" not in lines[index] else "\t"
        if sentence.tags is not None:
            row[tag_column : tag_column + 1] = [sentence.tags[word]]
        if sentence.confidence is not None:
            row.append(format_confidence(sentence.confidence[word]))
        lines[index] = separator.join(row)
    return join_block(lines)
