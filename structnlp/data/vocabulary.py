"""Strings and their indices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Self


class Vocabulary:
    """Numbers ``items`` from 0. Any other string has the index of ``unknown``, or raises KeyError without one."""

    def __init__(self, items: Iterable[str], unknown: str | None = None) -> None:
        self.items = list(items)
        self.unknown = unknown
        self._indices = {item: index for index, item in enumerate(self.items)}
        if len(self._indices) != len(self.items):
            raise ValueError(f"items holds {Counter(self.items).most_common(1)[0][0]!r} more than once")
        if unknown is not None and unknown not in self._indices:
            raise ValueError(f"unknown is {unknown!r}; expected one of the items")

    @classmethod
    def build(
        cls, tokens: Iterable[str], *, min_count: int = 1, reserved: Sequence[str] = (), unknown: str | None = None
    ) -> Self:
        """``reserved``, then ``unknown``, then the tokens seen ``min_count`` times, the most frequent first."""
        counts = Counter(tokens)
        frequent = sorted((token for token in counts if counts[token] >= min_count), key=lambda t: (-counts[t], t))
        return cls(dict.fromkeys([*reserved, *([] if unknown is None else [unknown]), *frequent]), unknown)

    def index(self, token: str) -> int:
        return self._indices[token if self.unknown is None or token in self._indices else self.unknown]

    def encode(self, tokens: Iterable[str]) -> list[int]:
        if self.unknown is None:
            return list(map(self._indices.__getitem__, tokens))
        return list(map(self._indices.get, tokens, repeat(self._indices[self.unknown])))

    def decode(self, indices: Iterable[int]) -> list[str]:
        return [self.items[index] for index in indices]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[str]:
        return iter(self.items)

    def __contains__(self, token: object) -> bool:
        return token in self._indices

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and (self.items, self.unknown) == (other.items, other.unknown)
