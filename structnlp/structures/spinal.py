"""Derivations of a spinal tree-adjoining grammar, over candidate spines and adjunctions."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart.batch import require_memory
from structnlp.chart.inference import Inference
from structnlp.structures.heads import HeadedTree
from structnlp.structures.parts import Parts
from structnlp.structures.sparse import SparseStructure
from structnlp.structures.spinal_chart import HIGHEST_POSITION, Adjunctions, chart_lists, spinal
from structnlp.structures.structure import Lengths
from structnlp.structures.validation import as_integers, check_scores, check_shape, checked

_OPTIONAL = ("siblings", "grandchildren", "outermost", "extents")
_BYTES_PER_ROW = 300  # of the chart's lists, while they are being made


class SpinalTree(SparseStructure, HeadedTree):
    """A distribution over projective trees with one root, in which each word has a spine and adjoins to its head's.

    A derivation is ``rows[B, N]``: the row of ``candidates`` by which each word adjoins. `chosen` looks them up. All
    rows that name a word agree on its spine. Going outward from a head on either side, positions never decrease, and
    a row's flag is 1 just if a nearer modifier on that side is regularly adjoined at its position.

    Args:
        candidates: ``[B, A, 7]``, rows of (head, head's spine, modifier, modifier's spine, position, regular, flag).
            Words count from 1, spines are slots from 0, and positions count from 1. The root word adjoins to head 0,
            with 0 for all but the modifier and its spine. A row whose modifier is -1 or in the padding is empty.
        adjunctions: ``[B, A]``.
        spines: ``[B, N, S]``.
        lengths: ``[B]`` words in each sentence; by default N.
        siblings: ``[B, G, N + 1]``. The last index is the head's previous modifier on that side, or else the head.
        grandchildren: ``[B, G, 2, N + 1]``: to the modifier's left and to its right, its own outermost modifier, or
            else the modifier itself.
        groups: ``[B, A]``, each candidate's row in those two, so that several can share one. By default G is A.
        outermost: ``[B, A]``, added for a word's last modifier on each side.
        extents: ``[B, N, S, 2, N + 1]``: the first and the last word of all that a word heads with a spine.

    Example:
        >>> candidates = torch.tensor([[[0, 0, 2, 0, 0, 0, 0], [2, 0, 1, 0, 1, 0, 0], [2, 0, 1, 0, 2, 0, 0]]])
        >>> trees = SpinalTree(candidates, torch.tensor([[0.0, 0.0, 1.0]]), torch.zeros(1, 2, 1))
        >>> trees.argmax, trees.chosen(trees.argmax).position
        (tensor([[2, 0]]), tensor([[2, 0]]))
    """

    def __init__(
        self,
        candidates: Tensor,
        adjunctions: Tensor,
        spines: Tensor,
        lengths: Lengths = None,
        *,
        siblings: Tensor | None = None,
        grandchildren: Tensor | None = None,
        groups: Tensor | None = None,
        outermost: Tensor | None = None,
        extents: Tensor | None = None,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_scores("adjunctions", adjunctions, ["B", "K"])
        (size, count), device = adjunctions.shape, adjunctions.device
        check_scores("spines", spines, [size, "N", "S"])
        _, words, slots = spines.shape
        candidates = as_integers("candidates", candidates, device)
        check_shape("candidates", candidates, [size, count, len(Adjunctions._fields)])
        scores, rows = {"adjunctions": adjunctions, "spines": spines}, count if groups is None else "K"
        lasts = [words + 1], [2, words + 1], [count], [words, slots, 2, words + 1]
        for name, given, last in zip(_OPTIONAL, (siblings, grandchildren, outermost, extents), lasts, strict=True):
            if given is not None:
                is_grouped = name in _OPTIONAL[:2]
                check_scores(name, given, [size, *([rows] if is_grouped else []), *last])
                scores[name], rows = given, given.shape[1] if is_grouped else rows
        variant = spinal(**{f"has_{name}": name in scores for name in _OPTIONAL})
        super().__init__(variant, scores, lengths, words, [words], backend=backend, validate_args=validate_args)

        self.lists = {"candidates": self._checked_candidates(candidates) if self._validate_args else candidates}
        if groups is not None and (siblings is not None or grandchildren is not None):
            groups = as_integers("groups", groups, device)
            check_shape("groups", groups, [size, count])
            if self._validate_args:
                is_wrong = ((groups < 0) | (groups >= int(rows))) & (self.candidates[..., 2] != -1)
                groups = checked(groups, is_wrong, "groups", "a row below {}", int(rows))
            self.lists["groups"] = groups

    @property
    def candidates(self) -> Tensor:
        """With -1 throughout the empty rows."""
        given = self.lists["candidates"]
        return given.masked_fill(~self._is_listed(given)[..., None], -1)

    @property
    def groups(self) -> Tensor:
        size, count = self.scores["adjunctions"].shape
        return self.lists.get("groups", torch.arange(count, device=self.device).expand(size, count))

    @property
    def _inference(self) -> Inference:
        (size, count), slots = self.scores["adjunctions"].shape, self.scores["spines"].shape[2]
        if not torch.compiler.is_compiling():
            require_memory(size * count * _BYTES_PER_ROW, self.device, spinal.program, size, (self.words, count, slots))
        listed = Adjunctions(*self.candidates.unbind(-1))
        by_modifier = "siblings" in self.scores or "grandchildren" in self.scores
        lists = chart_lists(listed, self.groups, self.lengths.clamp(0, self.words), self.words, slots, by_modifier)
        return Inference(self.recurrence, self.scores, self._lengths, size, self.backend, lists)

    def _has_batch_of(self, name: str, entries: Tensor) -> bool:
        return True

    def _is_listed(self, rows: Tensor) -> Tensor:
        return (rows[..., 2] != -1) & (rows[..., 2] <= self.lengths[:, None])

    def _checked_candidates(self, candidates: Tensor) -> Tensor:
        is_word, last = (candidates[..., 0] > 0).long(), self.scores["spines"].shape[2] - 1
        length, zero = self.lengths[:, None].expand_as(is_word), torch.zeros_like(is_word)
        least = torch.stack([zero, zero, zero + 1, zero, is_word, zero, zero], -1)
        most = [length, is_word * last, length, zero + last, is_word * HIGHEST_POSITION, is_word, is_word]
        is_wrong = ((candidates < least) | (candidates > torch.stack(most, -1))) & self._is_listed(candidates)[
            ..., None
        ]
        expected = "rows of (head, spine up to {}, modifier, spine, position from 1, 0 or 1, 0 or 1) in the sentence"
        return checked(candidates, is_wrong, "candidates", expected + ", or (0, 0, modifier, spine, 0, 0, 0)", last)

    def chosen(self, structures: Tensor) -> Adjunctions:
        """The columns ``[..., B, N]`` of the rows that derivations take, with -1 where they take none."""
        candidates = self.lists["candidates"]
        sentences, count = torch.arange(len(candidates), device=self.device)[:, None], candidates.shape[1]
        rows = candidates[sentences, structures.clamp(0, count - 1)]
        is_taken = self.mask & (structures >= 0) & (structures < count) & self._is_listed(rows)
        return Adjunctions(*rows.masked_fill(~is_taken[..., None], -1).unbind(-1))

    def from_choices(self, choices: Tensor) -> Tensor:
        words = torch.where(choices.squeeze(-1) < 0, 0, self.lists["candidates"][..., 2])
        rows = torch.arange(words.shape[-1], device=self.device).expand_as(words)
        return words.new_full((*words.shape[:-1], self.words + 1), -1).scatter(-1, words, rows)[..., 1:].contiguous()

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        chosen, words, mask = self.chosen(structures), self._dependents, self.mask
        heads, rows = chosen.head.clamp(min=0), structures.clamp(0, self.groups.shape[1] - 1)
        groups = self.groups.expand(*rows.shape[:-1], -1).gather(-1, rows)
        parts = {"adjunctions": Parts((structures,), mask), "spines": Parts((words - 1, chosen.spine), mask)}
        if "siblings" in self.scores:
            parts["siblings"] = Parts((groups, self._previous_siblings(heads)), mask)

        # Parts with a side come for all words on the left, and then for all on the right.
        own = pad(words, (1, 0)).expand(*heads.shape[:-1], -1)
        lasts = [own.scatter_reduce(-1, heads, words.expand_as(heads), way) for way in ("amin", "amax")]
        sides, both = torch.cat([words * 0, words * 0 + 1]), torch.cat([mask, mask], -1)
        children = torch.cat([last[..., 1:] for last in lasts], -1)
        parts["grandchildren"] = Parts((torch.cat([groups, groups], -1), sides, children), both)
        is_last = (lasts[0].gather(-1, heads) == words) | (lasts[1].gather(-1, heads) == words)
        parts["outermost"] = Parts((structures,), mask & is_last & (heads > 0))
        if "extents" in self.scores:
            reach = 1
            while reach < self.words:
                lasts, reach = [last.gather(-1, last) for last in lasts], reach * 2
            at = torch.cat([words, words]) - 1, torch.cat([chosen.spine, chosen.spine], -1), sides
            parts["extents"] = Parts((*at, torch.cat([last[..., 1:] for last in lasts], -1)), both)
        return {name: parts[name] for name in self.scores}

    def is_valid(self, structures: Tensor) -> Tensor:
        chosen = self.chosen(structures)
        heads = chosen.head.clamp(min=0)
        previous, (low, high) = self._previous_siblings(heads), chosen.follows
        state = torch.where(previous == heads, 0, pad(chosen.state, (1, 0)).gather(-1, previous))
        fits = (chosen.modifier == self._dependents) & (low <= state) & (state <= high)
        fits = fits & (chosen.head_spine == pad(chosen.spine, (1, 0)).gather(-1, heads))
        return super().is_valid(structures) & (fits | ~self.mask).all(-1)

    def allowed_by(self, partial: Tensor) -> dict[str, Tensor]:
        wanted = pad(partial, (1, 0), value=-1).gather(-1, self.candidates[..., 2].clamp(min=0))
        return {"adjunctions": (wanted == -1) | (wanted == torch.arange(wanted.shape[1], device=self.device))}

    def check(self, structures: Tensor) -> Tensor:
        count = self.scores["adjunctions"].shape[1]
        is_wrong = ((structures < -1) | (structures >= count)) & self.mask
        return checked(structures, is_wrong, "rows", "-1 or a row of the candidates, below {}", count)

    def check_partial(self, partial: Tensor) -> Tensor:
        return self.check(partial)

    def _heads(self, structures: Tensor) -> Tensor:
        return self.chosen(structures).head
