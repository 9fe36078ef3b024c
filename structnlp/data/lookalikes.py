"""Files that would pass for what they are not, and give the wrong words or labels."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, pairwise

from structnlp.data.formats.common import split_fields, split_tokens
from structnlp.data.sentence import Sentence
from structnlp.errors import InputError
from structnlp.schemes import is_span_tag

_log = logging.getLogger(__name__)

_MOST = 0.6
_MOST_STRAY = 0.05  # of the tags, in a corpus that is meant to mark spans
_FEWEST_ROWS = 3  # less may be chance
_FEWEST_SENTENCES = 20
_TREEBANK_ROW = re.compile(r"(?=.*\t_(\t|$))1(\t[^\t]*){5}\t(\d+|_)(\t[^\t]*){1,3}")  # of a sentence's first word


def mostly(votes: Iterable[object]) -> bool:
    """Most lines decide, not all, so that a damaged line is reported by its format's reader."""
    cast = list(map(bool, votes))
    return sum(cast) > _MOST * len(cast)


def refuse_json(path: str, rows: list[str]) -> None:
    if mostly(row.lstrip().startswith(('{"', '["')) and row.endswith(("}", "]", ",")) for row in rows):
        raise InputError(f"is JSON; expected one of the text formats, such as CoNLL columns {_overruled('text')}", path)


def refuse_treebank_row(line: str, path: str, number: int) -> None:
    """Where any line at all would pass for a sentence."""
    if line.startswith("1\t") and _TREEBANK_ROW.fullmatch(line):
        raise InputError("is CoNLL-U or CoNLL-X; expected plain text, with a sentence on each line", path, number)


def refuse_other_table(path: str, sentences: list[list[str]]) -> None:
    """``sentences`` are the first blocks of rows."""
    if sum(map(len, sentences)) >= _FEWEST_ROWS and (cause := _oddity(sentences)):
        raise InputError(f"{cause} {_overruled('columns')}", path)


def warn_of_stray_tag(sentences: Sequence[Sentence]) -> None:
    """One slip, such as 0 for O, turns a corpus of spans into one of plain classes."""
    counts = Counter(chain.from_iterable(sentence.tags or () for sentence in sentences))
    strays = {tag for tag in counts if not is_span_tag(tag)}
    if 0 < sum(map(counts.__getitem__, strays)) <= _MOST_STRAY * counts.total() and _are_span_tags(
        counts.keys() - strays
    ):
        places = ((each, word, tag) for each in sentences for word, tag in enumerate(each.tags or ()))
        sentence, word, tag = next(place for place in places if place[2] in strays)
        cause = f"the tag {tag!r} marks no span, so all tags are taken as plain classes, with no F1"
        _log.warning("%s", sentence.error(cause, word))


def refuse_unrelated(path: str, as_given: int, swapped: int, first: str) -> None:
    """The counts are of a dictionary's matches with the training text, as it stands and with its columns swapped."""
    if swapped > as_given:
        raise InputError(f"fits the training text better with its columns swapped; expected {first} first", path)
    if not as_given:
        raise InputError(f"has no entry for the words of the training text; expected {first} first", path)


def _overruled(format: str) -> str:
    return f"(data.format={format} or --format {format} reads it as it is)"


def _oddity(sentences: list[list[str]]) -> str | None:
    rows = [row for sentence in sentences for row in sentence]
    cells = list(map(split_fields, rows))
    neighbours = [pair for sentence in sentences for pair in pairwise(map(split_fields, sentence))]
    if not mostly(len(row) > 1 for row in cells):
        is_csv = any(mostly(sign in row[1:-1] for row in rows) for sign in ",;")
        return "commas or semicolons separate the columns; use tabs or spaces" if is_csv else None
    if mostly(_follows(row[0], following[0]) for row, following in neighbours):
        return "the first column numbers the rows; remove it, as the word comes first"
    if _are_span_tags([row[0] for row in cells]) and not _are_span_tags([row[-1] for row in cells]):
        return "the first column holds the labels; put the word first and its label last"
    if len(cells[0]) > 2 and mostly(row[0] == other[0] and row[1:-1] != other[1:-1] for row, other in neighbours):
        return "the first column is the same through a sentence; remove it, as the word comes first"
    widths = {(len(row), len(split_tokens(text))) for row, text in zip(cells, rows, strict=True)}
    if len(widths) == 1 and len(set(*widths)) == 2:
        return "every row has both tabs and spaces between its columns; use one or the other"
    if not neighbours and len(rows) >= _FEWEST_SENTENCES:
        return "a blank line follows every word; keep only those between sentences"
    return None


def _follows(cell: str, following: str) -> bool:
    return cell.isdecimal() and len(cell) < 10 and following == str(int(cell) + 1)


def _are_span_tags(column: Collection[str]) -> bool:
    return all(map(is_span_tag, column)) and any("-" in cell for cell in column)
