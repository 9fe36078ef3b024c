"""Structures as lists of the entries that they take from a score tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Parts(NamedTuple):
    """The entries of one score tensor that structures take.

    ``at`` has an index tensor for each axis after the batch's. They and ``taken`` broadcast to ``[..., B, P]``, for P
    possible parts; where ``taken`` is false the indices may hold anything.
    """

    at: tuple[Tensor, ...]
    taken: Tensor


def _clamped(parts: Parts, shape: Sequence[int]) -> list[Tensor]:
    sizes = shape[len(shape) - len(parts.at) :]
    return [index.clamp(0, size - 1) for index, size in zip(parts.at, sizes, strict=True)]


def add_up(parts: Parts, scores: Tensor, dtype: torch.dtype) -> Tensor:
    """``[..., B]``: the sum of the scores taken."""
    if scores.numel() == 0:
        return scores.sum(dtype=dtype)
    at = _clamped(parts, scores.shape)
    if scores.dim() > len(at):
        at.insert(0, torch.arange(scores.shape[0], device=scores.device)[:, None])
    return torch.where(parts.taken, scores[tuple(at)], 0).sum(-1, dtype=dtype)


def count_parts(parts: Parts, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """``[..., *shape]``: how often each entry of scores with this shape, batch axis included, is taken."""
    places = torch.zeros((shape[0], 1), dtype=torch.int64, device=parts.taken.device)
    for index, size in zip(_clamped(parts, shape), shape[1:], strict=True):
        places = places * size + index
    places, taken = torch.broadcast_tensors(places, parts.taken)
    counts = torch.zeros((*places.shape[:-1], math.prod(shape[1:])), dtype=dtype, device=places.device)
    if counts.numel():
        counts = counts.scatter_add(-1, places, taken.to(dtype))
    return counts.view(*places.shape[:-1], *shape[1:])
