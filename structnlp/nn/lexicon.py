"""What an encoder needs of a vocabulary."""

from collections.abc import Iterable
from typing import Protocol


class Lexicon(Protocol):
    """Numbers strings: 0 for any unknown one, then the known ones from the most frequent."""

    def encode(self, tokens: Iterable[str]) -> list[int]: ...

    def __len__(self) -> int: ...
