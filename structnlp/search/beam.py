"""What every search returns."""

from __future__ import annotations

from numbers import Integral
from typing import NamedTuple

from torch import Tensor


class Beam(NamedTuple):
    """``scores[k, B]`` and ``sequences[k, B, N]`` as from ``topk``: best first, then -inf and -1 when they run out."""

    scores: Tensor
    sequences: Tensor


def check_positive(name: str, value: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
        raise ValueError(f"{name} is {value!r}, expected a positive integer")
