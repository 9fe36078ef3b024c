"""Structures for the recurrences that only this interface needs."""

import math

import torch
from torch import Tensor

from structnlp.structures.parts import Parts, count_parts
from structnlp.structures.structure import Structure


class Choices(Structure):
    """Keeps structures as the chart reports them, since an adapter turns them straight into 0/1 tensors.

    The recurrence has one input, whose key axes come first. The event shape is ``[*keys, number of other axes]``.
    """

    def from_choices(self, choices: Tensor) -> Tensor:
        return choices

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        [name], keys = self.scores, self.event_shape[:-1]
        places = torch.unravel_index(torch.arange(math.prod(keys), device=self.device), keys)
        chosen = structures.flatten(-len(self.event_shape), -2).unbind(-1)
        return {name: Parts((*places, *chosen), chosen[0] >= 0)}

    def indicators(self, value: Tensor, part: str | None = None) -> Tensor:
        """Without the usual check, which would run the chart again on what it has just found."""
        [(name, scores)] = self.scores.items()
        return count_parts(self.to_parts(value)[name], scores.shape, self.dtype)
