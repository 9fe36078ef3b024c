"""Dropout that draws few random numbers, which on a CPU cost as much as a small layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class SharedDropout(nn.Module):
    """Drops the same entries all along ``shared_axis``, or each entry by itself if that is None.

    Sharing along the words is the variational dropout of Gal and Ghahramani (2016).
    """

    def __init__(self, rate: float, shared_axis: int | None, *, rescale: bool = True) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise ValueError(f"a dropout rate is {rate}; expected at least 0 and less than 1")
        self.rate, self.shared_axis, self.rescale = rate, shared_axis, rescale

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return inputs
        shape = list(inputs.shape)
        if self.shared_axis is not None:
            shape[self.shared_axis] = 1
        kept = _kept(shape, self.rate, inputs)
        return inputs * (kept / (1 - self.rate) if self.rescale else kept)


class _CheapDropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and inputs.is_cpu and 0 < self.p < 1):
            return super().forward(inputs)
        return inputs * _kept(inputs.shape, self.p, inputs).div_(1 - self.p)


def use_cheap_dropout(network: nn.Module) -> None:
    """Replace a network's dropout layers with ones that do the same several times faster on a CPU."""
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Dropout:
            network.set_submodule(name, _CheapDropout(layer.p))


def _kept(shape: Sequence[int], rate: float, like: Tensor) -> Tensor:
    """Ones, and zeros at ``rate``. Each 64-bit draw decides four entries."""
    count = math.prod(shape)
    bits = torch.empty(-(-count // 4), dtype=torch.int64, device=like.device).random_(-(2**63), None)
    draws = bits.view(torch.int16)[:count].view(*shape)
    return (draws >= int(rate * 2**16) - 2**15).view(torch.uint8).to(like.dtype)  # bytes convert faster than booleans
