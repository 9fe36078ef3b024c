"""Distributions over dependency trees."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart import Recurrence
from structnlp.structures.eisner import eisner, second_order, valence
from structnlp.structures.heads import HeadedTree, SecondOrderTree
from structnlp.structures.parts import Parts
from structnlp.structures.spanning.inference import SpanningInference
from structnlp.structures.structure import Lengths
from structnlp.structures.validation import check_scores

_ARCS, _LABELLED_ARCS = ("B", "N + 1", "N + 1"), ("B", "N + 1", "N + 1", "L")


class _AnyHeads(HeadedTree):
    """Trees whose arcs are scored by ``[head, dependent]``."""

    def __init__(
        self,
        recurrence: Recurrence,
        scores: Mapping[str, Tensor],
        lengths: Lengths,
        backend: str | None,
        validate_args: bool | None,
    ) -> None:
        shape = scores["arcs"].shape
        self.labelled, words = len(shape) == 4, shape[1] - 1
        event_shape = [words, 2] if self.labelled else [words]
        super().__init__(recurrence, scores, lengths, words, event_shape, backend=backend, validate_args=validate_args)

    @staticmethod
    def _check_arcs(arcs: Tensor, *shapes: tuple[str, ...]) -> None:
        check_scores("arcs", arcs, *shapes)
        shape = arcs.shape
        if shape[1] != shape[2] or shape[1] == 0:
            raise ValueError(f"arcs has shape {list(shape)}, expected N + 1 heads by N + 1 dependents")

    def from_choices(self, choices: Tensor) -> Tensor:
        return (choices[..., 1:, :] if self.labelled else choices[..., 1:, 0]).contiguous()

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        labels = (structures[..., 1],) if self.labelled else ()
        return {"arcs": Parts((self._heads(structures), self._dependents, *labels), self.mask)}


class DependencyTree(_AnyHeads, SecondOrderTree):
    """A distribution over dependency trees.

    A tree is ``heads[B, N]`` as in CoNLL-U, where words count from 1 and 0 is the root; with labels it is
    ``[B, N, 2]``, holding (head, label). The padding holds -1.

    Args:
        arcs: ``[B, N + 1, N + 1]``, indexed ``[head, dependent]``; a last axis ``L`` adds labels. The diagonal and the
            root's column are ignored.
        lengths: ``[B]`` words in each sentence, without the root; by default N.
        projective: whether arcs may not cross.
        single_root: whether exactly one word depends on the root.
        siblings: ``[B, N + 1, N + 1, N + 1]``, indexed ``[h, s, d]``: s is h's previous dependent on d's side, or h
            itself if d is the first there.
        grandparents: ``[B, N + 1, N + 1, N + 1]``, indexed ``[g, h, d]`` for the arcs g → h → d. An arc from the root
            takes ``[0, 0, d]``.

    Example:
        >>> DependencyTree(torch.zeros(1, 4, 4)).log_partition.exp().round()
        tensor([7.])
    """

    def __init__(
        self,
        arcs: Tensor,
        lengths: Lengths = None,
        *,
        projective: bool = True,
        single_root: bool = True,
        siblings: Tensor | None = None,
        grandparents: Tensor | None = None,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._check_arcs(arcs, _ARCS, _LABELLED_ARCS)
        self.projective, self.single_root, scores = projective, single_root, self._named(arcs, siblings, grandparents)
        if not projective:
            self._algorithms = SpanningInference
        super().__init__(self._variant(scores), scores, lengths, backend, validate_args)

    def _variant(self, scores: Mapping[str, Tensor]) -> Recurrence:
        labelled, single_root = scores["arcs"].dim() == 4, self.single_root
        if len(scores) == 1:
            return eisner(labelled=labelled, single_root=single_root)
        if not self.projective:
            raise ValueError(
                "siblings and grandparents need projective=True: with crossing arcs, exact inference is NP-hard"
            )
        orders = {"has_siblings": "siblings" in scores, "has_grandparents": "grandparents" in scores}
        return second_order(labelled=labelled, single_root=single_root, **orders)

    def _can_take(self, parts: Tensor) -> Tensor:
        if self.projective:
            return super()._can_take(parts)
        # Elimination may leave a trace of probability on an arc that no tree can have.
        return self.with_scores(arcs=parts.float().masked_fill(self.scores["arcs"].isneginf(), -math.inf)).max > 0

    def _triples_shape(self, name: str, arcs: Tensor) -> list[int]:
        return [*arcs.shape[:3], arcs.shape[1]]

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        parts, heads = super().to_parts(structures), self._heads(structures).clamp(0, self.words)
        if "siblings" in self.scores:
            parts["siblings"] = Parts((heads, self._previous_siblings(heads), self._dependents), self.mask)
        if "grandparents" in self.scores:
            parts["grandparents"] = Parts((pad(heads, (1, 0)).gather(-1, heads), heads, self._dependents), self.mask)
        return parts


class ValenceTree(_AnyHeads):
    """A distribution over projective trees with one root, under the dependency model with valence.

    On each side, a word decides before each dependent to go on, and finally to stop. Trees are ``heads[B, N]``.

    Args:
        arcs: ``[B, N + 1, N + 1]``, as for `DependencyTree`.
        decisions: ``[B, N, 2, 2, 2]``, indexed by the word (from 0), the side (0 left, 1 right), whether that side has
            a dependent yet, and the decision (0 go on, 1 stop).
        lengths: ``[B]`` words in each sentence; by default N.

    Example:
        >>> ValenceTree(torch.zeros(1, 4, 4), torch.zeros(1, 3, 2, 2, 2)).log_partition.exp().round()
        tensor([7.])
    """

    def __init__(
        self,
        arcs: Tensor,
        decisions: Tensor,
        lengths: Lengths = None,
        *,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._check_arcs(arcs, _ARCS)
        check_scores("decisions", decisions, [arcs.shape[0], arcs.shape[1] - 1, 2, 2, 2])
        super().__init__(valence, {"arcs": arcs, "decisions": decisions}, lengths, backend, validate_args)

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        mask, words = self.mask.expand_as(structures), self._dependents.expand_as(structures)
        is_right, is_later = words > structures, self._previous_siblings(structures) != structures
        is_child = (structures[..., None, :] == words[..., None]) & mask[..., None, :]
        has_left, has_right = ((is_child & (is_right == side)[..., None, :]).any(-1) for side in (False, True))
        no, yes = torch.zeros_like(mask), torch.ones_like(mask)
        # One decision to go on for each arc from a word, then each word's two decisions to stop.
        word = torch.cat([structures, words, words], -1) - 1
        flags = [
            torch.cat(each, -1).long()
            for each in ([is_right, no, yes], [is_later, has_left, has_right], [no, yes, yes])
        ]
        taken = torch.cat([mask & (structures > 0), mask, mask], -1)
        return super().to_parts(structures) | {"decisions": Parts((word, *flags), taken)}
