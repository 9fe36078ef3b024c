"""Dropout with one draw for a whole axis."""

import torch
from torch import Tensor, nn


class SharedDropout(nn.Module):
    """Drops the same entries all along ``shared_axis``, or each entry by itself if that is None.

    Sharing along the words is the variational dropout of Gal and Ghahramani (2016). It also needs few random numbers,
    which on a CPU cost as much as a small layer.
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
        kept = (torch.rand(shape, device=inputs.device) >= self.rate).to(inputs.dtype)
        return inputs * (kept / (1 - self.rate) if self.rescale else kept)
