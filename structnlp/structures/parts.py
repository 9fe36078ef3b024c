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


def add_up(parts: Sequence[tuple[Parts, Tensor]], leading: Sequence[int], dtype: torch.dtype) -> Tensor:
    """``leading``, which is ``[..., B]``: the sum of the entries taken from each of several score tensors."""
    picked, taken = [], []
    for own, scores in parts:
        at = _clamped(own, scores.shape)
        if scores.dim() > len(at):
            at.insert(0, torch.arange(scores.shape[0], device=scores.device).unsqueeze(1))
        entries = scores[tuple(at)] if scores.numel() else scores.sum().view(1)
        shape = (*leading, own.taken.shape[-1] if entries.shape[-1:] in ((), (1,)) else entries.shape[-1])
        picked.append(entries if entries.shape == shape else entries.expand(shape))
        taken.append(own.taken if own.taken.shape == shape else own.taken.expand(shape))
    return torch.where(torch.cat(taken, -1), torch.cat(picked, -1), 0).sum(-1, dtype=dtype)


def count_parts(parts: Parts, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """``[..., *shape]``: how often each entry of scores with this shape, batch axis included, is taken."""
    places = torch.zeros((shape[0], 1), dtype=torch.int64, device=parts.taken.device)
    for index, size in zip(_clamped(parts, shape), shape[1:], strict=True):
        places = places * size + index
    places, taken = torch.broadcast_tensors(places, parts.taken)
    counts = torch.zeros((*places.shape[:-1], math.prod(shape[1:])), dtype=dtype, device=places.device)
    if counts.numel():
        counts.scatter_add_(-1, places, taken.to(dtype))
    return counts.view(*places.shape[:-1], *shape[1:])
