"""A sentence, and what is remembered of the file that it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from structnlp.errors import InputError


class Line(NamedTuple):
    """A line of a file, numbered from 1, without its line end and trailing blanks."""

    number: int
    text: str


@dataclass(frozen=True, slots=True)
class Source:
    """What a writer needs to give a sentence back as it came."""

    path: str
    format: str
    lines: list[Line]  # comments, multiword tokens and document marks included
    word_lines: list[int]  # for each word, its index in `lines`
    tag_column: int = -1  # from 0, in formats that have columns


@dataclass(frozen=True, slots=True)
class Sentence:
    """Words and their annotations, one entry a word.

    Heads count words from 1, with 0 for the root. To answer a sentence, pass
    ``dataclasses.replace(sentence, tags=...)`` to ``write_sentences``.
    """

    words: list[str]
    tags: list[str] | None = None
    heads: list[int] | None = None
    relations: list[str] | None = None
    confidence: list[float] | None = None
    probability: float | None = None  # of the whole answer, when it is one of several
    alternatives: "list[Sentence] | None" = None  # the k best answers
    # What else the input says of each word, by names such as `column2` and `upos`. It may include the labels.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False, repr=False)
    source: Source | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("tags", "heads", "relations", "confidence"):
            values = getattr(self, name)
            if values is not None and len(values) != len(self.words):
                raise ValueError(f"{name} has {len(values)} entries; expected one for each of {len(self.words)} words")

    def __len__(self) -> int:
        return len(self.words)

    def error(self, cause: str, word: int = 0) -> InputError:
        """An error that names the file and line of a word (counted from 0)."""
        if self.source is None:
            return InputError(cause)
        return InputError(cause, self.source.path, self.source.lines[self.source.word_lines[word]].number)
