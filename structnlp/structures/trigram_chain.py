"""Second-order chains over a few candidate tags for each word, in O(N K³) whatever the number of tags."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart import Chart, Weight, recurrence
from structnlp.structures.parts import Parts
from structnlp.structures.sequences import LabelSequence
from structnlp.structures.sparse import SparseStructure
from structnlp.structures.structure import Lengths
from structnlp.structures.validation import as_integers, check_scores, check_shape


@recurrence
def trigram_chain(chart: Chart) -> Weight:
    """``prefix[t, j, k]`` holds the taggings of words 0 to t whose last two tags are in the slots j and k."""
    n, tags, slots = chart.length("n"), chart.size("tags"), chart.size("slots")
    emissions, triples = chart.scores("emissions", n, tags, key=0), chart.scores("triples", n, slots, slots, slots)
    candidates = chart.entries("candidates", n, slots, columns=[tags])
    word, prefix = chart.table("word", n, slots), chart.table("prefix", n, slots, slots)

    for t in chart.each("t", n):
        for k in chart.each("k", slots):
            word[t, k] = chart.sum(emissions[t, c] for c in candidates.each(t, k, "c"))
    for j in chart.each("j", slots):
        for k in chart.each("k", slots):
            prefix[0, j, k] = (triples[0, 0, 0, k] * word[0, k]).where(j <= 0)
    for t in chart.steps("t", 1, n):
        for j in chart.each("j", slots):
            for k in chart.each("k", slots):
                incoming = chart.sum(prefix[t - 1, i, j] * triples[t, i, j, k] for i in chart.each("i", slots))
                prefix[t, j, k] = incoming * word[t, k]
    return chart.sum(prefix[n - 1, j, k] for j in chart.each("j", slots) for k in chart.each("k", slots))


class TrigramChain(SparseStructure, LabelSequence):
    """A distribution over the tag sequences ``[B, N]`` in which each word takes one of its candidates.

    Args:
        emissions: ``[B, N, C]``, the score of tag c at word n.
        triples: ``[B, N, K, K, K]``, the score of the slots of words n - 2, n - 1 and n. Before word 0 the slot is 0.
        candidates: ``[B, N, K]``, each word's different tags, with -1 in an empty slot.
        lengths: ``[B]`` words in each sentence; by default N.
    """

    def __init__(
        self,
        emissions: Tensor,
        triples: Tensor,
        candidates: Tensor,
        lengths: Lengths = None,
        *,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_scores("emissions", emissions, ["B", "N", "C"])
        batch, words, _ = emissions.shape
        check_scores("triples", triples, [batch, words, "K", "K", "K"])
        candidates = as_integers("candidates", candidates, emissions.device)
        check_shape("candidates", candidates, triples.shape[:3])
        scores = {"emissions": emissions, "triples": triples}
        super().__init__(trigram_chain, scores, lengths, words, [words], backend=backend, validate_args=validate_args)
        self.lists = {"candidates": candidates[..., None]}

    def _matches(self, structures: Tensor) -> Tensor:
        return self.lists["candidates"][..., 0] == structures[..., None]

    def is_valid(self, structures: Tensor) -> Tensor:
        return super().is_valid(structures) & (self._matches(structures).any(-1) | ~self.mask).all(-1)

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        positions = torch.arange(self.words, device=structures.device)
        slots = pad(self._matches(structures).byte().argmax(-1), (2, 0))
        return {
            "emissions": Parts((positions, structures), self.mask),
            "triples": Parts((positions, slots[..., :-2], slots[..., 1:-1], slots[..., 2:]), self.mask),
        }
