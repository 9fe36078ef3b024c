"""CoNLL-U and its forerunner CoNLL-X: a numbered word a line, in ten columns.

CoNLL-X may stop after the eighth column and may have several roots.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_id_value

from structnlp.data.formats.common import (
    MISSING,
    Block,
    Request,
    comments_of,
    format_confidences,
    is_document_mark,
    join_block,
    pick,
    placed,
    sentence_blocks,
    split_fields,
    split_table,
)
from structnlp.data.sentence import UNKNOWN_HEAD, Sentence, Source

FORMATS = ("conllu", "conllx")
WIDTH, SHORT_WIDTH = len(DEFAULT_FIELDS), 8
ID, FORM, UPOS, XPOS = map(DEFAULT_FIELDS.index, ["id", "form", "upos", "xpos"])
HEAD, DEPREL, MISC = map(DEFAULT_FIELDS.index, ["head", "deprel", "misc"])
TAG_NAMES = ("upos", "xpos", "feats")
INPUT_NAMES = ("lemma", *TAG_NAMES)
_INPUT_COLUMNS = {name: DEFAULT_FIELDS.index(name) for name in INPUT_NAMES}
_NUMBER = re.compile(r"-?\d{1,9}")

_Words = tuple[Sequence[int], list[list[str]]]  # each word's index in its block, and the ten columns


def is_note(text: str) -> bool:
    return text.lstrip(" \t").startswith("#") or is_document_mark(text)


def split_row(text: str) -> list[str]:
    """A row's columns. An empty cell between single tabs keeps its place, as do spaces in aligned columns."""
    cells = text.split("\t") if "\t" in text else re.split(" {2,}", text.lstrip(" "))
    if len(cells) == WIDTH and cells[ID]:
        return [cell.strip(" ") or MISSING for cell in cells]
    return split_fields(text)


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    tag_column = _tag_column(request)
    for block in sentence_blocks(lines, is_note, request.path):
        word_lines, columns = _tidy_words(block) or _checked_words(block, request)
        sentence = Sentence(
            columns[FORM],
            columns[tag_column] if request.gold else None,
            columns={name: tuple(columns[index]) for name, index in _INPUT_COLUMNS.items()},
            source=Source(request.path, request.format, block.lines, block.numbers, word_lines, tag_column),
        )
        if request.gold == "tags" and request.needs_tags and tag_column == UPOS and MISSING in (tags := columns[UPOS]):
            raise sentence.error("the word has no UPOS tag; data.label chooses another column", tags.index(MISSING))
        if request.gold == "trees":
            sentence.heads, sentence.relations = _heads(sentence, columns[HEAD]), columns[DEPREL][:]
            _check_tree(sentence, sentence.heads, single_root=request.format == "conllu")
        yield sentence


def _tag_column(request: Request) -> int:
    label = request.label or "upos"
    if isinstance(label, str):
        return DEFAULT_FIELDS.index(label)
    if not FORM + 1 < label <= WIDTH:
        raise request.error(f"label is column {label}; in this format, labels are in columns {FORM + 2} to {WIDTH}")
    return label - 1


@lru_cache(maxsize=256)
def _word_numbers(count: int) -> list[str]:
    return list(map(str, range(1, count + 1)))


def _tidy_words(block: Block) -> _Words | None:
    """The usual sentence, with ten columns and its words in order, needs no look at each row."""
    columns, word_lines = split_table(pick(block.lines, block.rows), WIDTH), block.rows
    if columns and not "".join(columns[ID]).isdigit():
        is_word = [number.isdigit() or not isinstance(_parse_id(number), tuple) for number in columns[ID]]
        word_lines, columns = list(compress(word_lines, is_word)), [list(compress(c, is_word)) for c in columns]
    return (word_lines, columns) if columns and word_lines and columns[ID] == _word_numbers(len(word_lines)) else None


def _parse_id(cell: str) -> object:
    """A word's number, a tuple for a multiword token or an empty node, or None."""
    try:
        return parse_id_value(cell)
    except ParseException:
        return None


def _checked_words(block: Block, request: Request) -> _Words:
    widths = (WIDTH,) if request.format == "conllu" else (WIDTH, SHORT_WIDTH)
    rows: dict[int, list[str]] = {}
    for index in block.rows:
        row, line = split_row(block.lines[index]), block.numbers[index]
        if len(row) not in widths:
            name = "CoNLL-U" if request.format == "conllu" else "CoNLL-X"
            raise request.error(f"expected the {widths[0]} columns of {name}, found {len(row)}", line)
        widths = (len(row),)
        word_id = _parse_id(row[ID])
        if isinstance(word_id, tuple):
            continue
        if word_id != len(rows) + 1:
            hint = "; is a blank line missing before it?" if word_id == 1 else ""
            raise request.error(f"expected word number {len(rows) + 1}, found {row[ID]!r}{hint}", line)
        rows[index] = row
    if not rows:
        raise request.error("the sentence has no words, only multiword tokens or empty nodes", block.numbers[-1])
    return list(rows), _padded(_transposed(rows.values()))


def _transposed(rows: Iterable[list[str]]) -> list[list[str]]:
    return list(map(list, zip(*rows, strict=True)))


def _padded(columns: list[list[str]]) -> list[list[str]]:
    return columns + [[MISSING] * len(columns[0]) for _ in range(WIDTH - len(columns))]


@lru_cache(maxsize=4096)
def _parse_head(cell: str) -> float:
    """Infinity for anything that no sentence has as a head."""
    if cell == MISSING:
        return UNKNOWN_HEAD
    return int(cell) if _NUMBER.fullmatch(cell) and int(cell) >= 0 else math.inf


def _heads(sentence: Sentence, cells: list[str]) -> list[int]:
    heads: list[Any] = list(map(_parse_head, cells))
    if max(heads) > len(cells):
        word = next(word for word, head in enumerate(heads) if head > len(cells))
        if not _NUMBER.fullmatch(cells[word]):
            raise sentence.error(f"expected a word number or _ as the head, found {cells[word]!r}", word)
        raise sentence.error(f"head {cells[word]} is out of range: the sentence has {len(cells)} words", word)
    return heads


def _check_tree(sentence: Sentence, heads: list[int], single_root: bool) -> None:
    reached_from = [0] * (len(heads) + 1)
    for start in range(1, len(heads) + 1):
        word = start
        while word > 0 and not reached_from[word]:
            reached_from[word] = start
            word = heads[word - 1]
        if word > 0 and reached_from[word] == start:
            cycle = [word, heads[word - 1]]
            while cycle[-1] != word:
                cycle.append(heads[cycle[-1] - 1])
            raise sentence.error(f"the heads form a cycle: {' -> '.join(map(str, cycle))}", word - 1)
    if single_root and heads.count(0) > 1:
        second = heads.index(0, heads.index(0) + 1)
        raise sentence.error("a second word has head 0; CoNLL-U allows one root (CoNLL-X allows several)", second)


def as_source(sentence: Sentence) -> Source:
    """The sentence's own rows or, if it came in another format, new ones under its comments."""
    source = sentence.source
    if source and source.format in FORMATS:
        return source
    rows = list(map("\t".join, zip(*_padded([_word_numbers(len(sentence)), sentence.words]), strict=True)))
    if source is None:
        return Source("", "conllu", rows, range(1, len(rows) + 1), range(len(rows)), UPOS)
    notes = comments_of(source)
    numbers = [source.numbers[0]] * len(notes) + [source.numbers[line] for line in source.word_lines]
    return Source(source.path, "conllu", notes + rows, numbers, range(len(notes), len(notes) + len(rows)), UPOS)


def write(sentence: Sentence, source: Source) -> str:
    rows = pick(source.lines, source.word_lines)
    columns = _answered(sentence, split_table(rows, WIDTH) or _transposed(map(split_row, rows)), source.tag_column)
    lines = list(placed(source, map("\t".join, zip(*columns, strict=True))))
    for index in set(range(len(lines))).difference(source.word_lines):
        if lines[index] and not is_note(lines[index]):
            lines[index] = "\t".join(split_row(lines[index]))
    return join_block(lines)


def _answered(sentence: Sentence, columns: list[list[str]], tag_column: int) -> list[list[str]]:
    if sentence.confidence is not None or tag_column >= len(columns):
        columns = _padded(columns)
    heads = [MISSING if head == UNKNOWN_HEAD else str(head) for head in sentence.heads or []]
    answers: dict[int, Any] = {tag_column: sentence.tags, HEAD: heads, DEPREL: sentence.relations}
    columns = [answers.get(index) or values for index, values in enumerate(columns)]
    if sentence.confidence is not None:
        columns[MISC] = list(map(_with_confidence, columns[MISC], format_confidences(sentence.confidence)))
    return columns


def _with_confidence(cell: str, confidence: str) -> str:
    kept = [item for item in cell.split("|") if item != MISSING and not item.startswith("Confidence=")]
    return "|".join([*kept, f"Confidence={confidence}"])
