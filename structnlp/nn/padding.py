"""Between lists of unequal length and padded tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor


def pad(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> Tensor:
    """``[len(rows), longest row]`` int64, with ``value`` after the end of each row."""
    width = max(map(len, rows), default=0)
    padded = [[*row, *[value] * (width - len(row))] for row in rows]
    return torch.tensor(padded, dtype=torch.int64, device=device).view(len(rows), width)


def length_mask(lengths: Tensor, width: int) -> Tensor:
    """``[B, width]``, true at each sentence's words."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]
