"""The full model: the scores of spines, adjunctions and their neighbours, over what survives pruning."""

from collections.abc import Collection, Mapping, Sequence

import torch
from torch import nn

from structnlp.nn.features.hashed import HashedFeatures
from structnlp.nn.features.templates import Template
from structnlp.nn.features.tokens import Tokens
from structnlp.structures.spinal import SpinalTree
from structnlp.tasks.constituency.spinal.candidates import EVIDENCE
from structnlp.tasks.constituency.spinal.layout import KINDS_OF_PART, Layout
from structnlp.tasks.dependency.parts import Listed

TRUST, TRUST_RATE = 1.0, 1.0
_SMALLER_TABLE = {"spine": 4, "adjunction": 4, "outermost": 4, "extent": 2}  # than that of relations


class Scorer(nn.Module):
    """Beside its features, an adjunction has the pruner's log-probabilities, each with a weight in ``trust``."""

    def __init__(
        self,
        templates: Mapping[str, Sequence[Template]],
        attributes: Sequence[str],
        size: int,
        without: Collection[str],
    ) -> None:
        super().__init__()
        self.parts = nn.ModuleDict(
            {
                name: HashedFeatures(templates[name], kind, attributes, size // _SMALLER_TABLE.get(name, 1))
                for name, kind in KINDS_OF_PART.items()
                if name not in without
            }
        )
        self.trust = nn.Parameter(torch.full((len(EVIDENCE),), TRUST / TRUST_RATE))

    def forward(self, tokens: Tokens, layout: Layout, dropout: float = 0.0) -> SpinalTree:
        def scores(name: str, listed: Listed) -> torch.Tensor:
            return self.parts[name](tokens, *listed, dropout)

        adjunctions = (
            scores("adjunction", layout.by_adjunction) + layout.padded(layout.evidence, 0) @ self.trust * TRUST_RATE
        )
        return SpinalTree(
            layout.candidates,
            adjunctions + scores("relation", layout.by_group()).gather(1, layout.groups),
            scores("spine", layout.spines()),
            torch.from_numpy(tokens.lengths),
            siblings=scores("sibling", layout.siblings()) if "sibling" in self.parts else None,
            grandchildren=scores("grandchild", layout.grandchildren()) if "grandchild" in self.parts else None,
            groups=layout.groups,
            outermost=scores("outermost", layout.by_adjunction),
            extents=scores("extent", layout.extents()),
            validate_args=False,
        )
