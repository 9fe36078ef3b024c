"""Tell a file's format from its name and first lines."""

import re
from collections import Counter
from pathlib import PurePath

from structnlp.data.formats import brackets, columns, tagged, treebank
from structnlp.data.formats.common import MISSING, Gold, pick, sentence_blocks, split_fields, split_tokens
from structnlp.data.lookalikes import mostly, refuse_json, refuse_other_table
from structnlp.errors import InputError
from structnlp.schemes import is_span_tag

LINES_EXAMINED = 300

_CHARACTERS_EXAMINED = 5_000  # of each line
_WORD_ID = re.compile(r"\d+([-.]\d+)?")
_NESTED_BRACKETS = re.compile(r"(\([A-Z]*\)\s*)*\(\s*[^\s()]*\s*\(")  # perhaps after failed parses
_SENTENCE_END = re.compile(r"\s[.!?\u3002\uff01\uff1f\u0964\u061f]+(\s+[\"'\u201d\u2019\u00bb)]+)?$")  # no label
_LEAF = re.compile(r"\([^ \t()]+[ \t]+[^ \t()]+[ \t]*\)")


def detect_format(path: str, lines: list[str], gold: Gold) -> str:
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    if suffix in (".conllu", ".conllx"):
        return suffix[1:]
    lines = [line[:_CHARACTERS_EXAMINED] for line in lines]
    if _are_brackets(lines, gold):
        return "brackets"
    if treebank_format := _treebank_format(lines):
        return treebank_format
    rows = [line for line in lines if line and not columns.is_note(line)]
    refuse_json(path, rows)
    if _are_tagged(rows):
        return "tagged"
    sentences = [pick(block.lines, block.rows) for block in sentence_blocks(lines, columns.is_note, path)]
    if rows and not _are_columns(path, rows, 1 < len(sentences) < len(rows), gold):
        return "text"
    refuse_other_table(path, sentences)
    return "columns"


def _are_brackets(lines: list[str], gold: Gold) -> bool:
    """A sentence, or a row of columns, may open with a bracket too."""
    text = " ".join(line for line in lines if not brackets.is_note(line)).lstrip()
    if gold == "brackets":
        return text.startswith("(")
    if text.startswith("(())"):  # a failed parse
        return True
    return _NESTED_BRACKETS.match(text) is not None and _LEAF.search(text) is not None


def _treebank_format(lines: list[str]) -> str | None:
    texts = list(filter(None, lines))
    rows = [text for text in texts if not treebank.is_note(text)]
    cells = [treebank.split_row(text) for text in rows]
    if not mostly([len(row) > 2 and _WORD_ID.fullmatch(row[0]) is not None for row in cells]):
        return None
    has_head = [len(row) >= treebank.SHORT_WIDTH and re.fullmatch(r"\d+|_", row[treebank.HEAD]) for row in cells]
    # Numbered rows of another width are claimed too: as columns, their numbers would be taken for the words.
    is_numbered_table = [row[0] for row in cells[:2]] == ["1", "2"] and all("\t" in text for text in rows[:2])
    if not mostly(has_head) and not is_numbered_table:
        return None
    has_extensions = len(rows) < len(texts) or not all(row[0].isdigit() for row in cells)
    return "conllu" if has_extensions and len(cells[0]) != treebank.SHORT_WIDTH else "conllx"


def _are_tagged(rows: list[str]) -> bool:
    pairs = [tagged.split_token(token) for row in rows for token in split_tokens(row)]
    # Dates, fractions and addresses have slashes too.
    return mostly([bool(word) and not tag.isdigit() and "://" not in word + "/" for word, tag in pairs])


def _are_columns(path: str, rows: list[str], has_breaks: bool, gold: Gold) -> bool:
    """Columns or plain text? Rows of one width suggest columns, but a few sentences may be equally long by chance."""
    cells = [split_fields(row) for row in rows]
    width = Counter(map(len, cells)).most_common(1)[0][0]
    has_span_tags = mostly([len(row) > 1 and is_span_tag(row[-1]) for row in cells])
    has_capitals = mostly([len(row) > 1 and (row[-1].isupper() or row[-1] == MISSING) for row in cells])
    has_tabs = mostly(["\t" in row for row in rows])
    if gold:  # plain text is of no use here, so any sign will do
        is_table = mostly([len(row) == width for row in cells]) and (has_breaks or has_tabs)
        return is_table or has_span_tags or has_capitals
    if len(rows) == 1:
        return width == 2 and has_tabs and (has_span_tags or has_capitals)
    if has_span_tags or (has_capitals and has_breaks):
        return True
    if not mostly([len(row) == width for row in cells]) or (width > 1 and mostly(map(_SENTENCE_END.search, rows))):
        return False
    if width == 1 or has_tabs:
        return has_breaks or has_tabs
    if has_breaks or has_capitals:
        remedy = "say which with --format columns or --format text, or in training with data.format="
        raise InputError(f"could be columns or plain text, as most lines have {width} fields; {remedy}", path)
    return False
