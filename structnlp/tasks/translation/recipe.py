"""The settings that all translators share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from structnlp.errors import InputError
from structnlp.tasks.model import MOST_ANSWERS

LONGEST_PHRASE = 100
_HIGHEST_ORDER = 20
_RANGES = {
    "longest_phrase": (1, LONGEST_PHRASE),
    "order": (1, _HIGHEST_ORDER),
    "classes": (0, 5_000),
    "class_order": (1, _HIGHEST_ORDER),
    "options": (1, 10**9),
    "tuning_k": (2, MOST_ANSWERS),
}


@dataclass(frozen=True)
class Recipe:
    """Each is explained in ``configs/translation.yaml``."""

    segmenter: str | None
    aligner: Mapping[str, Any]
    longest_phrase: int
    smoothing: bool
    phrase_table: str | None
    reordering_table: str | None
    order: int
    arpa: str | None
    classes: int
    class_order: int
    options: int
    without: Sequence[str]
    tuning_rounds: int
    tuning_k: int
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        for name, limits in _RANGES.items():
            check_range(name, getattr(self, name), *limits)


def check_range(name: str, value: int, least: int, most: int) -> int:
    if not least <= value <= most:
        raise InputError(f"model.{name} is {value}; expected from {least} to {most:,}")
    return value
