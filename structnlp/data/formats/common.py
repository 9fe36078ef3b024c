"""What the formats share: the reader's options, fields, and blocks of lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Literal, NamedTuple

from structnlp.data.sentence import Source
from structnlp.errors import InputError

Gold = Literal["tags", "trees", "brackets"] | None
MISSING = "_"
CONFIDENCE_NOTES = ("# phrase confidence = ", "# tag confidence = ")
MAX_BLOCK = 250_000  # lines with no blank one, or words of a tree: such a file is refused without being read whole
_DOCUMENT_MARK = "-DOCSTART-"


@dataclass(frozen=True)
class Request:
    """What to read, and from where."""

    path: str
    format: str
    label: str | int | None
    gold: Gold
    usual_column: int | None = None
    keep_failures: bool = False
    needs_tags: bool = True  # if not, any of them may be `MISSING`

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.path, line)


class Block(NamedTuple):
    """A sentence's lines, their numbers in the file, and the indices of those that are neither notes nor blank."""

    lines: list[str]
    numbers: Sequence[int]
    rows: Sequence[int]


def split_tokens(text: str) -> list[str]:
    """The runs of characters between spaces and tabs. No-break and other Unicode spaces stay inside words."""
    return list(filter(None, text.replace("\t", " ").split(" ")))


def split_fields(text: str) -> list[str]:
    """The columns of a row. Where there are tabs only they separate, so a word may hold spaces."""
    if "\t" not in text.lstrip("\t"):
        return split_tokens(text)
    return [field for padded in text.split("\t") if (field := padded.strip(" "))]


def split_table(rows: Sequence[str], width: int) -> list[list[str]] | None:
    """The columns of tidy rows, all split at once; None unless each has ``width`` cells and no padding."""
    text = "\n".join(rows)
    separator = "\t" if "\t" in text else " "
    text = text.replace("\n", f"{separator}\n{separator}")
    cells = text.split(separator)  # with a line end as an extra cell after each row but the last
    if len(cells) + 1 != len(rows) * (width + 1) or cells[width :: width + 1].count("\n") + 1 != len(rows):
        return None
    if not all(cells) or (separator == "\t" and " " in text and (" \t" in text or "\t " in text or text[0] == " ")):
        return None
    return [cells[column :: width + 1] for column in range(width)]


def pick(lines: list[str], indices: Sequence[int]) -> list[str]:
    """The lines at rising ``indices``."""
    return lines if len(indices) == len(lines) else [lines[index] for index in indices]


def placed(source: Source, rows: Iterable[str]) -> Iterable[str]:
    """The source's lines, with ``rows`` in the place of its words' lines."""
    if len(source.word_lines) == len(source.lines):
        return rows
    lines = source.lines[:]
    for index, row in zip(source.word_lines, rows, strict=True):
        lines[index] = row
    return lines


def comments_of(source: Source) -> list[str]:
    """Those above the first word, but for the confidences of an earlier answer."""
    lines = (line.lstrip(" \t") for line in source.lines[: source.word_lines[0]])
    return [line for line in lines if line.startswith("#") and not line.startswith(CONFIDENCE_NOTES)]


def is_document_mark(text: str) -> bool:
    return _DOCUMENT_MARK in text and text.lstrip(" \t").startswith(_DOCUMENT_MARK)


def sentence_blocks(lines: Iterable[str], is_note: Callable[[str], bool], path: str) -> Iterator[Block]:
    """Each sentence's lines. Notes (comments, document marks) that stand alone join the next sentence, or the last."""
    finished = notes = None
    for block in _runs(lines, is_note, path):
        block = _joined(notes, block) if notes else block
        notes = None if block.rows else block
        if block.rows:
            if finished:
                yield finished
            finished = block
    if finished:
        yield _joined(finished, notes) if notes else finished


def _runs(lines: Iterable[str], is_note: Callable[[str], bool], path: str) -> Iterator[Block]:
    """The lines between blank ones, cut again where a document mark follows a row."""
    end = 1
    for has_text, group in groupby(lines, bool):
        run = list(islice(group, MAX_BLOCK + 1 if has_text else None))
        start, end = end, end + len(run)
        if not has_text:
            continue
        if len(run) > MAX_BLOCK:
            cause = f"no blank line ends this sentence within {MAX_BLOCK:,} lines, which is the limit"
            raise InputError(cause, path, start)
        text = "\n".join(run)
        if _DOCUMENT_MARK in text:
            yield from _cut_at_marks(run, start, is_note)
        elif "#" in text:  # as every comment has
            rows = [index for index, line in enumerate(run) if "#" not in line or not is_note(line)]
            yield Block(run, range(start, end), rows)
        else:
            yield Block(run, range(start, end), range(len(run)))


def _cut_at_marks(run: list[str], start: int, is_note: Callable[[str], bool]) -> Iterator[Block]:
    first, rows = 0, list[int]()
    for index, line in enumerate(run):
        if rows and is_document_mark(line):
            yield Block(run[first:index], range(start + first, start + index), rows)
            first, rows = index, []
        if not is_note(line):
            rows.append(index - first)
    yield Block(run[first:], range(start + first, start + len(run)), rows)


def _joined(first: Block, second: Block) -> Block:
    """One block, with a blank line between the two."""
    return Block(
        [*first.lines, "", *second.lines],
        [*first.numbers, second.numbers[0] - 1, *second.numbers],
        [*first.rows, *(len(first.lines) + 1 + row for row in second.rows)],
    )


def join_block(lines: Iterable[str]) -> str:
    """A sentence's lines and the blank line that ends it."""
    return "\n".join(lines) + "\n\n"


def format_confidences(probabilities: Iterable[float]) -> list[str]:
    return [f"{probability:.4f}" for probability in probabilities]
