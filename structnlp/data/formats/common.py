"""What the formats share: the reader's options, fields, and blocks of lines."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from structnlp.data.sentence import Line
from structnlp.errors import InputError

Gold = Literal["tags", "trees"] | None
MISSING = "_"

# Not `str.split`, which also splits at no-break and other Unicode spaces inside words.
_TOKEN = re.compile(r"[^ \t]+")


@dataclass(frozen=True)
class Request:
    """What to read, and from where."""

    path: str
    format: str
    label: str | int | None
    gold: Gold

    def error(self, cause: str, line: Line | None = None) -> InputError:
        return InputError(cause, self.path, line.number if line else None)


def split_tokens(text: str) -> list[str]:
    """The runs of characters between spaces and tabs."""
    return _TOKEN.findall(text)


def split_fields(text: str) -> list[str]:
    """The columns of a row. Where there are tabs only they separate, so a word may hold spaces."""
    if "\t" not in text.lstrip("\t"):
        return split_tokens(text)
    return [field for padded in text.split("\t") if (field := padded.strip(" "))]


def is_blank(line: Line) -> bool:
    return not line.text.strip()


def is_document_mark(text: str) -> bool:
    return text.lstrip(" \t").startswith("-DOCSTART-")


def sentence_blocks(lines: Iterable[Line], is_note: Callable[[str], bool]) -> Iterator[list[Line]]:
    """Each sentence's lines. Notes (comments, document marks) that stand alone join the next sentence, or the last."""
    finished: list[Line] = []
    block: list[Line] = []
    has_rows = False
    for line in lines:
        blank = is_blank(line)
        if has_rows and (blank or is_document_mark(line.text)):
            if finished:
                yield finished
            finished, block, has_rows = block, [], False
        if not blank:
            block.append(line)
            has_rows = has_rows or not is_note(line.text)
        elif block and block[-1].text:
            block.append(Line(line.number, ""))
    if has_rows:
        yield from filter(None, [finished, block])
    elif finished:
        notes = block[:-1] if block and not block[-1].text else block
        yield [*finished, Line(notes[0].number - 1, ""), *notes] if notes else finished


def join_block(lines: Iterable[str]) -> str:
    """A sentence's lines and the blank line that ends it."""
    return "\n".join(lines) + "\n\n"


def format_confidence(probability: float) -> str:
    return f"{probability:.4f}"
