"""Structures for the recurrences that only this interface needs."""

import math

import torch
from torch import Tensor

from structnlp.structures.parts import Parts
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
