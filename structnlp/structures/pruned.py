"""Projective dependency trees over a few candidate heads for each word."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart import Chart, Index, Recurrence, Weight, recurrence
from structnlp.structures.heads import SecondOrderTree
from structnlp.structures.parts import Parts
from structnlp.structures.sparse import SparseStructure
from structnlp.structures.structure import Lengths
from structnlp.structures.validation import as_integers, check_scores, check_shape, checked


@recurrence
def pruned_eisner(
    chart: Chart, single_root: bool = False, has_siblings: bool = False, has_grandparents: bool = False
) -> Weight:
    """Eisner's algorithm with siblings and grandparents (Koo and Collins 2010), over candidate arcs.

    The root is position 0, and an arc is a dependent m with the slot k of its head h. ``half[h, e]`` is h with all its
    descendants as far as e, on either side. ``arc[m, k]`` is an arc with all that lies under it, and ``gap[m, k, s]``
    the two halves between m and its previous sibling s; an arc is its ``inner`` weight times its ``link`` scores. With
    grandparents, halves and arcs have a last index: the slot of h's own head, which for the root is 0.
    """
    n, slots = chart.length("n"), chart.size("slots")
    arcs = chart.scores("arcs", n, slots, key=0)
    siblings = chart.scores("siblings", n, slots, n + 1) if has_siblings else None
    grandparents = chart.scores("grandparents", n, slots, slots) if has_grandparents else None
    candidates = chart.entries("candidates", n, slots, columns=[n + 1])

    def under(slot: Index | int) -> list[Index | int]:
        return [slot] * has_grandparents

    half, gap = chart.table("half", n + 1, n + 1, *under(slots)), chart.table("gap", n + 1, slots, n + 1)
    arc, inner, link = (chart.table(name, n + 1, slots, *under(slots)) for name in ("arc", "inner", "link"))

    def head_slots() -> Iterable[Index | int]:
        return chart.each("g", slots) if has_grandparents else [0]

    def attach(h: Index, m: Index, low: Index, high: Index, side: int) -> None:
        """The arcs from h to m, which are ``low`` and ``high`` in some order. ``side`` is 1 if m is on the right."""
        takes_more = h >= int(single_root)

        def between(slot_of_low: Index, slot_of_high: Index, low: Index, high: Index) -> Weight:
            splits = chart.each("r", low, high)
            return chart.sum(
                half[low, r, *under(slot_of_low)] * half[high, r + 1, *under(slot_of_high)] for r in splits
            )

        for k in candidates.each(m - 1, "k", h):
            if grandparents:
                for g in head_slots():
                    both = arcs[m - 1, k] * grandparents[m - 1, k, g]
                    link[m, k, g] = chart.sum(both for _ in candidates.each(h - 1, g, "top")) + both.where(h + g <= 0)
            if siblings:
                for s in chart.each("s", low + 1, high):
                    with chart.when(takes_more):
                        gap[m, k, s] = chart.sum(
                            between(p, k, s, m) if side > 0 else between(k, p, m, s)
                            for p in candidates.each(s - 1, "p", h)
                        )
            for g in head_slots():
                first = half[m, h + side, *under(k)]
                if siblings:
                    first *= siblings[m - 1, k, h]
                    later = chart.sum(
                        arc[s, p, *under(g)] * gap[m, k, s] * siblings[m - 1, k, s]
                        for s in chart.each("s", low + 1, high)
                        for p in candidates.each(s - 1, "p", h)
                    )
                else:
                    later = chart.sum(
                        half[h, s, *under(g)] * half[m, s + side, *under(k)] for s in chart.each("s", low + 1, high)
                    )
                inner[m, k, *under(g)] = first + later.where(takes_more)
                score = link[m, k, g] if grandparents else arcs[m - 1, k]
                arc[m, k, *under(g)] = inner[m, k, *under(g)] * score

    def complete(h: Index, e: Index, start: Index, stop: Index) -> None:
        for g in head_slots():
            half[h, e, *under(g)] = chart.sum(
                arc[m, k, *under(g)] * half[m, e, *under(k)]
                for m in chart.each("m", start, stop)
                for k in candidates.each(m - 1, "k", h)
            )

    for h in chart.each("h", n + 1):
        for g in head_slots():
            half[h, h, *under(g)] = chart.one
    for i, j in chart.spans(n + 1):
        attach(i, j, i, j, 1)
        complete(i, j, i + 1, j + 1)
        with chart.when(i >= 1):
            attach(j, i, i, j, -1)
            complete(j, i, i, j)
    return half[0, n, *under(0)]


class PrunedDependencyTree(SparseStructure, SecondOrderTree):
    """A distribution over the projective trees in which each word takes one of its candidate heads.

    A tree is ``heads[B, N]``, as for `DependencyTree`. Scores are laid out by candidate, so for word d + 1 with the
    head ``h = candidates[b, d, k]`` they are at ``[b, d, k]``. Scores in empty slots are ignored.

    Args:
        candidates: ``[B, N, K]``, the possible heads of each word: 0 is the root and -1 an empty slot. No word may
            list a head twice.
        arcs: ``[B, N, K]``.
        lengths: ``[B]`` words in each sentence, without the root; by default N.
        single_root: whether exactly one word depends on the root.
        siblings: ``[B, N, K, N + 1]``. The last index is h's previous dependent on that side, or h itself if there is
            none.
        grandparents: ``[B, N, K, K]``. The last index is the slot of h's own head, and 0 for an arc from the root.

    Example:
        >>> candidates = torch.tensor([[[2, -1], [0, 3], [0, 2]]])
        >>> PrunedDependencyTree(candidates, torch.tensor([[[0.0, 0.0], [0.0, 1.0], [0.0, 0.0]]])).argmax
        tensor([[2, 3, 0]])
    """

    def __init__(
        self,
        candidates: Tensor,
        arcs: Tensor,
        lengths: Lengths = None,
        *,
        single_root: bool = True,
        siblings: Tensor | None = None,
        grandparents: Tensor | None = None,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_scores("arcs", arcs, ["B", "N", "K"])
        candidates = as_integers("candidates", candidates, arcs.device)
        check_shape("candidates", candidates, arcs.shape)
        self.single_root, scores, words = single_root, self._named(arcs, siblings, grandparents), arcs.shape[1]
        super().__init__(
            self._variant(scores), scores, lengths, words, [words], backend=backend, validate_args=validate_args
        )
        self.lists = {
            "candidates": (self._checked_candidates(candidates) if self._validate_args else candidates)[..., None]
        }

    def _triples_shape(self, name: str, arcs: Tensor) -> list[int]:
        return [*arcs.shape, arcs.shape[1] + 1 if name == "siblings" else arcs.shape[2]]

    def _variant(self, scores: Mapping[str, Tensor]) -> Recurrence:
        return pruned_eisner(
            single_root=self.single_root, has_siblings="siblings" in scores, has_grandparents="grandparents" in scores
        )

    def _checked_candidates(self, candidates: Tensor) -> Tensor:
        candidates = torch.where(self.mask[..., None], candidates, -1)
        is_wrong = (candidates < -1) | (candidates > self.lengths[:, None, None])
        candidates = checked(candidates, is_wrong, "candidates", "-1 or a head from 0 to the sentence's length")
        places, slots = candidates + 1, torch.arange(candidates.shape[2], device=self.device).expand_as(candidates)
        holders = places.new_empty(*places.shape[:2], self.words + 2).scatter(2, places, slots).gather(2, places)
        return checked(candidates, (holders != slots) & (candidates >= 0), "candidates", "each head once for a word")

    @property
    def candidates(self) -> Tensor:
        return self.lists["candidates"].squeeze(-1)

    def from_choices(self, choices: Tensor) -> Tensor:
        heads = self.candidates.expand(*choices.shape[:-1], -1).gather(-1, choices.clamp(min=0))
        return torch.where(choices < 0, -1, heads).squeeze(-1)

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        heads, mask = structures.clamp(0, self.words), self.mask
        arcs = (self._dependents - 1, (self.candidates == structures[..., None]).max(-1).indices)
        parts = {"arcs": Parts(arcs, mask)}
        if "siblings" in self.scores:
            parts["siblings"] = Parts((*arcs, self._previous_siblings(heads)), mask)
        if "grandparents" in self.scores:
            parts["grandparents"] = Parts((*arcs, pad(arcs[1], (1, 0)).gather(-1, heads)), mask)
        return parts

    def is_valid(self, structures: Tensor) -> Tensor:
        is_listed = (self.candidates == structures[..., None]).any(-1) | ~self.mask
        return super().is_valid(structures) & is_listed.all(-1)

    def allowed_by(self, partial: Tensor) -> dict[str, Tensor]:
        return {"arcs": (partial[..., None] == -1) | (self.candidates == partial[..., None])}
