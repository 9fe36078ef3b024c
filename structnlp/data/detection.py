"""Tell a file's format from its name and first lines."""

import re
from collections import Counter
from pathlib import PurePath

from structnlp.data.formats import brackets, columns, tagged, treebank
from structnlp.data.formats.common import MISSING, Gold, sentence_blocks, split_fields, split_tokens
from structnlp.errors import InputError
from structnlp.schemes import is_span_tag

LINES_EXAMINED = 300

# Most lines decide, not all, so that a damaged line is reported by its format's reader.
_MOST = 0.6
_WORD_ID = re.compile(r"\d+([-.]\d+)?")
_NESTED_BRACKETS = re.compile(r"\(\s*[^\s()]*\s*\(")
_LEAF = re.compile(r"\([^ \t()]+[ \t]+[^ \t()]+[ \t]*\)")


def detect_format(path: str, lines: list[str], gold: Gold) -> str:
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    if suffix in (".conllu", ".conllx"):
        return suffix[1:]
    if _are_brackets(lines, gold):
        return "brackets"
    if treebank_format := _treebank_format(lines):
        return treebank_format
    rows = [line for line in lines if line and not columns.is_note(line)]
    if _are_tagged(rows):
        return "tagged"
    return "columns" if not rows or _are_columns(path, lines, rows, gold) else "text"


def _mostly(votes: list[bool]) -> bool:
    return sum(votes) > _MOST * len(votes)


def _are_brackets(lines: list[str], gold: Gold) -> bool:
    """A sentence, or a row of columns, may open with a bracket too."""
    text = " ".join(line for line in lines if not brackets.is_note(line)).lstrip()
    if gold == "brackets":
        return text.startswith("(")
    return _NESTED_BRACKETS.match(text) is not None and _LEAF.search(text) is not None


def _treebank_format(lines: list[str]) -> str | None:
    texts = list(filter(None, lines))
    rows = [text for text in texts if not treebank.is_note(text)]
    cells = [treebank.split_row(text) for text in rows]
    if not _mostly([len(row) > 2 and _WORD_ID.fullmatch(row[0]) is not None for row in cells]):
        return None
    has_head = [len(row) >= treebank.SHORT_WIDTH and re.fullmatch(r"\d+|_", row[treebank.HEAD]) for row in cells]
    # Numbered rows of another width are claimed too: as columns, their numbers would be taken for the words.
    is_numbered_table = [row[0] for row in cells[:2]] == ["1", "2"] and all("\t" in text for text in rows[:2])
    if not _mostly(list(map(bool, has_head))) and not is_numbered_table:
        return None
    has_extensions = len(rows) < len(texts) or not all(row[0].isdigit() for row in cells)
    return "conllu" if has_extensions and len(cells[0]) != treebank.SHORT_WIDTH else "conllx"


def _are_tagged(rows: list[str]) -> bool:
    pairs = [tagged.split_token(token) for row in rows for token in split_tokens(row)]
    # Dates, fractions and addresses have slashes too.
    return _mostly([bool(word) and not tag.isdigit() and "://" not in word + "/" for word, tag in pairs])


def _are_columns(path: str, lines: list[str], rows: list[str], gold: Gold) -> bool:
    """Columns or plain text? Rows of one width suggest columns, but a few sentences may be equally long by chance."""
    cells = [split_fields(row) for row in rows]
    width = Counter(map(len, cells)).most_common(1)[0][0]
    has_breaks = 1 < len(list(sentence_blocks(lines, columns.is_note))) < len(rows)
    has_span_tags = _mostly([len(row) > 1 and is_span_tag(row[-1]) for row in cells])
    has_capitals = _mostly([len(row) > 1 and (row[-1].isupper() or row[-1] == MISSING) for row in cells])
    has_tabs = _mostly(["\t" in row for row in rows])
    if gold:  # plain text is of no use here, so any sign will do
        is_table = _mostly([len(row) == width for row in cells]) and (has_breaks or has_tabs)
        return is_table or has_span_tags or has_capitals
    if len(rows) == 1:
        return width == 2 and has_tabs and (has_span_tags or has_capitals)
    if has_span_tags or (has_capitals and has_breaks):
        return True
    if not _mostly([len(row) == width for row in cells]):
        return False
    if width == 1 or has_tabs:
        return has_breaks or has_tabs
    if has_breaks or has_capitals:
        raise InputError("could be columns or plain text; say which with --format columns or --format text", path)
    return False
