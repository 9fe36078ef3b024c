"""Projective dependency trees (Eisner 1996), in O(N³) time and O(N²) space."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from structnlp.chart import Chart, Weight, recurrence
from structnlp.structures.structure import Parts, Structure
from structnlp.structures.validation import check_scores, checked


@recurrence
def eisner(chart: Chart, labelled: bool = False, single_root: bool = False) -> Weight:
    """Over the span from i to j:

    - ``right`` is i with all its descendants on the right, and ``left`` is j with all its descendants on the left;
    - ``to_right`` is the arc from i to j with all that lies between them, and ``to_left`` the arc from j to i.
    """
    n = chart.length("n")
    if labelled:
        labels = chart.size("labels")
        labelled_arcs = chart.scores("arcs", n + 1, n + 1, labels, key=1)
        arcs = chart.table("any_label", n + 1, n + 1)
        for h in chart.each("h", n + 1):
            for d in chart.each("d", 1, n + 1):
                for direction in (h < d, h > d):
                    with chart.when(direction):
                        arcs[h, d] = chart.sum(labelled_arcs[h, d, x] for x in chart.each("label", labels))
    else:
        arcs = chart.scores("arcs", n + 1, n + 1, key=1)
    # A single root stays outside the spans and takes its one dependent last, so that position i is word i + 1.
    skip = int(single_root)
    size = n + 1 - skip
    inner, to_right, to_left, right, left = (
        chart.span_table(name, size) for name in ("inner", "to_right", "to_left", "right", "left")
    )

    for i in chart.each("i", size):
        right[i, i] = left[i, i] = chart.one
    for i, j in chart.spans(size):
        inner[i, j] = chart.sum(right[i, k] * left[k + 1, j] for k in chart.each("k", i, j))
        to_right[i, j] = inner[i, j] * arcs[i + skip, j + skip]
        to_left[i, j] = inner[i, j] * arcs[j + skip, i + skip].where(i + skip >= 1)
        right[i, j] = chart.sum(to_right[i, k] * right[k, j] for k in chart.each("k", i + 1, j + 1))
        left[i, j] = chart.sum(left[i, k] * to_left[k, j] for k in chart.each("k", i, j))
    if single_root:
        return chart.sum(left[0, k] * right[k, n - 1] * arcs[0, k + 1] for k in chart.each("k", n))
    return right[0, n]


class DependencyTree(Structure):
    """A distribution over projective dependency trees.

    A tree is ``heads[B, N]`` as in CoNLL-U, where words count from 1 and 0 is the root; with labels it is
    ``[B, N, 2]``, holding (head, label). The padding holds -1.

    Args:
        arcs: ``[B, N + 1, N + 1]``, indexed ``[head, dependent]``; a last axis ``L`` adds labels. The diagonal and the
            root's column are ignored.
        lengths: ``[B]`` words in each sentence, without the root; by default N.
        single_root: whether exactly one word depends on the root.

    Example:
        >>> DependencyTree(torch.zeros(1, 4, 4)).log_partition.exp().round()
        tensor([7.])
    """

    def __init__(
        self,
        arcs: Tensor,
        lengths: Tensor | Sequence[int] | None = None,
        *,
        projective: bool = True,
        single_root: bool = True,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_scores("arcs", arcs, ["B", "N + 1", "N + 1"], ["B", "N + 1", "N + 1", "L"])
        if arcs.shape[1] != arcs.shape[2] or 0 in arcs.shape[1:]:
            raise ValueError(
                f"arcs has shape {list(arcs.shape)}, expected [B, N + 1, N + 1] or [B, N + 1, N + 1, L > 0]"
            )
        if not projective:
            raise ValueError("projective is False, but only projective trees are supported")
        self.labelled, self.single_root, words = arcs.dim() == 4, single_root, arcs.shape[1] - 1
        variant = eisner(labelled=self.labelled, single_root=single_root)
        event_shape = [words, 2] if self.labelled else [words]
        super().__init__(
            variant, {"arcs": arcs}, lengths, words, event_shape, backend=backend, validate_args=validate_args
        )

    def from_choices(self, choices: Tensor) -> Tensor:
        return (choices[..., 1:, :] if self.labelled else choices[..., 1:, 0]).contiguous()

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        dependents = torch.arange(1, self.words + 1, device=structures.device)
        labels = (structures[..., 1],) if self.labelled else ()
        return {"arcs": Parts((self._heads(structures), dependents, *labels), self.mask)}

    def is_valid(self, structures: Tensor) -> Tensor:
        mask, dependents = self.mask, torch.arange(1, self.words + 1, device=structures.device)
        wrong = self._out_of_range(structures)
        wrong = wrong.any(-1) if self.labelled else wrong
        heads = torch.where(mask & ~wrong, self._heads(structures), 0)

        ancestors, reach = torch.nn.functional.pad(heads, (1, 0)), 1
        while reach < self.words:
            ancestors, reach = ancestors.gather(-1, ancestors), reach * 2
        wrong = wrong | (ancestors[..., 1:] != 0)

        low, high = torch.minimum(heads, dependents), torch.maximum(heads, dependents)
        starts_inside = (low[..., None] < low[..., None, :]) & (low[..., None, :] < high[..., None])
        wrong = wrong | (starts_inside & (high[..., None] < high[..., None, :])).any(-1)
        is_tree = ~wrong.any(-1)
        return is_tree & (((heads == 0) & mask).sum(-1) <= 1) if self.single_root else is_tree

    def check(self, structures: Tensor) -> Tensor:
        is_given = ((self._heads(structures) != -1) & self.mask).any(-1, keepdim=True)
        if not self.labelled:
            return checked(
                structures, self._out_of_range(structures) & is_given, "heads", "a head from 0 to the sentence's length"
            )
        expected = "(head, label), with a head from 0 to the sentence's length and a label from 0 to {}"
        is_wrong = self._out_of_range(structures) & is_given[..., None]
        return checked(structures, is_wrong, "tree", expected, self.scores["arcs"].shape[3] - 1)

    def _heads(self, structures: Tensor) -> Tensor:
        return structures[..., 0] if self.labelled else structures

    def _out_of_range(self, structures: Tensor) -> Tensor:
        heads = self._heads(structures)
        wrong = ((heads < 0) | (heads > self.lengths[:, None])) & self.mask
        if not self.labelled:
            return wrong
        labels = structures[..., 1]
        return torch.stack([wrong, (labels.clamp(0, self.scores["arcs"].shape[3] - 1) != labels) & self.mask], -1)
