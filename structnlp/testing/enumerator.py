"""What a structure supplies in order to be checked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any

Part = tuple[Any, ...]
"""The name of some scores, then an index for each of their axes but the batch's: ``("arcs", head, dependent)``."""


class Enumerator(ABC):
    """Lists the structures of one sentence by brute force, without the recurrence.

    The distribution is built as ``cls(**scores, lengths=lengths, **details, **options, backend=backend)``.

    Attributes:
        words: the longest sentence to try. It should have a few thousand structures at most.
        options: arguments that are the same for every batch.
        shared: for scores that lack leading axes of their marginals, how many; 1 if they lack only the batch's.
        omitted: parts that have marginals although no scores are passed for them.
        per_word: for details that are a list with a row for each word, the shape of a row. They are padded with -1.
    """

    words: int = 4
    options: Mapping[str, Any] = {}
    shared: Mapping[str, int] = {}
    omitted: Sequence[str] = ()
    per_word: Mapping[str, Sequence[int]] = {}

    @abstractmethod
    def shapes(self, words: int) -> Mapping[str, Sequence[int]]:
        """The shape of each part's marginals for one sentence padded to ``words``, the first scores first."""

    @abstractmethod
    def structures(self, length: int, *args: Any, **details: Any) -> Iterable[tuple[Any, Iterable[Part]]]:
        """Each structure of a sentence, as nested lists without padding, with the parts that it takes."""

    def details(self, length: int, random: Random) -> Mapping[str, Any]:
        """Draw one sentence's further integer arguments, such as a second length. `structures` receives them."""
        return {}

    def dead_ends(self, length: int, *args: Any, **details: Any) -> Iterable[Part]:
        """Parts that the chart may read although no whole structure takes them. NaN there may reach the result."""
        return ()
