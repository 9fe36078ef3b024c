"""Structures as hidden variables: perturb the scores, then parse softly (Corro and Titov 2019; Paulus et al. 2020)."""

import math

import torch
from torch import Tensor, nn

from structnlp.nn.attention import TreeAttention
from structnlp.structures.dependency import DependencyTree
from structnlp.structures.structure import Structure


class LatentStructure(nn.Module):
    """The parts of one structure from any distribution: a relaxed sample in training, and the best in eval mode.

    Args:
        temperature: lower is closer to 0 and 1, with noisier gradients. Set the attribute to anneal it.
        hard: whether training gives exactly 0 and 1, with the relaxed sample's gradients (straight-through).
        part: the scores whose parts to give; by default the first.

    >>> LatentStructure().eval()(DependencyTree(torch.tensor([[[0.0, 2.0], [0.0, 0.0]]])))
    tensor([[[0., 1.],
             [0., 0.]]])
    """

    def __init__(self, temperature: float | Tensor = 1.0, *, hard: bool = False, part: str | None = None) -> None:
        super().__init__()
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature is {temperature!r}, expected a positive number")
        self.temperature, self.hard, self.part = temperature, hard, part

    def forward(self, distribution: Structure) -> Tensor:
        """Shaped like the part's marginals, and 0 in the padding."""
        if self.training:
            return distribution.relaxed_sample(self.temperature, hard=self.hard, part=self.part)
        with torch.no_grad():
            best = distribution.indicators(distribution.argmax, self.part)
            # Scores with NaN have no best structure, and zeros would hide the fault.
            return torch.where(distribution.max.isnan().view(-1, *[1] * (best.dim() - 1)), math.nan, best)

    def extra_repr(self) -> str:
        return f"temperature={self.temperature}, hard={self.hard}"


class LatentTree(TreeAttention):
    """`TreeAttention` along one tree, which the `LatentStructure` in ``latent`` draws. It takes the options of both."""

    def __init__(
        self,
        temperature: float | Tensor = 1.0,
        *,
        hard: bool = False,
        projective: bool = True,
        single_root: bool = True,
        validate_args: bool = True,
    ) -> None:
        super().__init__(projective=projective, single_root=single_root, validate_args=validate_args)
        self.latent = LatentStructure(temperature, hard=hard)

    def weigh(self, trees: DependencyTree) -> Tensor:
        return self.latent(trees)
