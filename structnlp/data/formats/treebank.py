"""CoNLL-U and its forerunner CoNLL-X: a numbered word a line, in ten columns.

CoNLL-X may stop after the eighth column and may have several roots.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_id_value

from structnlp.data.formats.common import (
    MISSING,
    Request,
    format_confidence,
    is_document_mark,
    join_block,
    sentence_blocks,
    split_fields,
)
from structnlp.data.sentence import Line, Sentence, Source

WIDTH, SHORT_WIDTH = len(DEFAULT_FIELDS), 8
ID, FORM, UPOS, HEAD, DEPREL, MISC = map(DEFAULT_FIELDS.index, ["id", "form", "upos", "head", "deprel", "misc"])
TAG_NAMES = ("upos", "xpos", "feats")
INPUT_NAMES = ("lemma", *TAG_NAMES)


def is_note(text: str) -> bool:
    return text.lstrip(" \t").startswith("#") or is_document_mark(text)


def split_row(text: str) -> list[str]:
    """A row's columns. An empty cell between single tabs keeps its place, as do spaces in aligned columns."""
    cells = text.split("\t") if "\t" in text else re.split(" {2,}", text.lstrip(" "))
    if len(cells) == WIDTH and cells[ID]:
        return [cell.strip(" ") or MISSING for cell in cells]
    return split_fields(text)


def read(lines: Iterable[Line], request: Request) -> Iterator[Sentence]:
    tag_column = _tag_column(request)
    for block in sentence_blocks(lines, is_note):
        rows = _word_rows(block, request)
        source = Source(request.path, request.format, block, list(rows), tag_column)
        columns = dict(zip(DEFAULT_FIELDS, zip(*rows.values(), strict=True), strict=True))
        sentence = Sentence(list(columns["form"]), columns={name: columns[name] for name in INPUT_NAMES}, source=source)
        if request.gold is not None:
            sentence = replace(sentence, tags=[row[tag_column] for row in rows.values()])
        if request.gold == "tags" and tag_column == UPOS and MISSING in (tags := sentence.tags or []):
            raise sentence.error("the word has no UPOS tag; data.label chooses another column", tags.index(MISSING))
        if request.gold == "trees":
            heads = _heads(sentence, [row[HEAD] for row in rows.values()])
            _check_tree(sentence, heads, single_root=request.format == "conllu")
            sentence = replace(sentence, heads=heads, relations=[row[DEPREL] for row in rows.values()])
        yield sentence


def _tag_column(request: Request) -> int:
    label = request.label or "upos"
    if isinstance(label, str):
        return DEFAULT_FIELDS.index(label)
    if not FORM + 1 < label <= WIDTH:
        raise request.error(f"label is column {label}; in this format, labels are in columns {FORM + 2} to {WIDTH}")
    return label - 1


def _word_rows(block: list[Line], request: Request) -> dict[int, list[str]]:
    """The rows of words by their index in the block; multiword tokens and empty nodes are not words."""
    widths = (WIDTH,) if request.format == "conllu" else (WIDTH, SHORT_WIDTH)
    rows: dict[int, list[str]] = {}
    for index, line in enumerate(block):
        if not line.text or is_note(line.text):
            continue
        row = split_row(line.text)
        if len(row) not in widths:
            name = "CoNLL-U" if request.format == "conllu" else "CoNLL-X"
            raise request.error(f"expected the {widths[0]} columns of {name}, found {len(row)}", line)
        widths = (len(row),)
        try:
            word_id = parse_id_value(row[ID])
        except ParseException:
            word_id = None
        if isinstance(word_id, tuple):
            continue
        if word_id != len(rows) + 1:
            hint = "; is a blank line missing before it?" if word_id == 1 else ""
            raise request.error(f"expected word number {len(rows) + 1}, found {row[ID]!r}{hint}", line)
        rows[index] = _padded(row)
    if not rows:
        raise request.error("the sentence has no words, only multiword tokens or empty nodes", block[-1])
    return rows


def _padded(row: list[str]) -> list[str]:
    return row + [MISSING] * (WIDTH - len(row))


def _heads(sentence: Sentence, cells: list[str]) -> list[int]:
    for word, cell in enumerate(cells):
        if not re.fullmatch(r"-?\d{1,9}", cell):
            raise sentence.error(f"expected a word number as the head, found {cell!r}", word)
        if not 0 <= int(cell) <= len(cells):
            raise sentence.error(f"head {cell} is out of range: the sentence has {len(cells)} words", word)
    return [int(cell) for cell in cells]


def _check_tree(sentence: Sentence, heads: list[int], single_root: bool) -> None:
    reach_root = {0}
    for start in range(1, len(heads) + 1):
        path: dict[int, None] = {}  # an ordered set
        word = start
        while word not in reach_root:
            if word in path:
                cycle = [*path, word][list(path).index(word) :]
                raise sentence.error(f"the heads form a cycle: {' -> '.join(map(str, cycle))}", word - 1)
            path[word] = None
            word = heads[word - 1]
        reach_root.update(path)
    if single_root and heads.count(0) > 1:
        second = heads.index(0, heads.index(0) + 1)
        raise sentence.error("a second word has head 0; CoNLL-U allows one root (CoNLL-X allows several)", second)


def write(sentence: Sentence, source: Source | None) -> str:
    source = source or _blank_source(sentence.words)
    lines = [line.text for line in source.lines]
    answers = {source.tag_column: sentence.tags, HEAD: sentence.heads, DEPREL: sentence.relations}
    for word, index in enumerate(source.word_lines):
        row = split_row(lines[index])
        if sentence.confidence is not None or source.tag_column >= len(row):
            row = _padded(row)
        for column, values in answers.items():
            if values is not None:
                row[column] = str(values[word])
        if sentence.confidence is not None:
            kept = [item for item in row[MISC].split("|") if item != MISSING and not item.startswith("Confidence=")]
            row[MISC] = "|".join([*kept, f"Confidence={format_confidence(sentence.confidence[word])}"])
        lines[index] = "\t".join(row)
    return join_block(line if not line or is_note(line) else "\t".join(split_row(line)) for line in lines)


def _blank_source(words: list[str]) -> Source:
    lines = [Line(number, "\t".join(_padded([str(number), word]))) for number, word in enumerate(words, 1)]
    return Source("", "conllu", lines, list(range(len(words))), UPOS)
