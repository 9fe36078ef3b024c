"""Monotone alignments of two sequences, as paths through a grid, in O(N M)."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart import Chart, Weight, recurrence
from structnlp.structures.parts import Parts
from structnlp.structures.structure import Lengths, Structure
from structnlp.structures.validation import check_scores, checked

_STEPS = ((1, 1), (1, 0), (0, 1))  # how far each move advances in the source and in the target


@recurrence
def monotone_paths(chart: Chart) -> Weight:
    """``path[i, j]`` aligns i source items with j target items. The cells of one anti-diagonal are independent."""
    n, m = chart.length("n"), chart.length("m")
    moves = chart.scores("moves", n + 1, m + 1, 3, key=(0, 1))
    path = chart.table("path", n + m + 1, n + 1, layout=lambda i, j: (i + j, i))

    path[0, 0] = chart.one
    for diagonal in chart.steps("diagonal", 1, n + m + 1):
        for i in chart.each("i", n + 1):
            j = diagonal - i
            with chart.when((j >= 0) & (j <= m)):
                both, source, target = (
                    (path[i - down, j - across] * moves[i, j, move]).where((i >= down) & (j >= across))
                    for move, (down, across) in enumerate(_STEPS)
                )
                path[i, j] = both + source + target
    return path[n, m]


class MonotoneAlignment(Structure):
    """A distribution over the paths from (0, 0) to (n, m) that advance in the source, the target or both.

    A path is ``[B, N + 1, M + 1]``, holding the move by which it reaches each point, and -1 off the path and at (0, 0).

    Args:
        moves: ``[B, N + 1, M + 1, 3]``, the score of reaching (i, j) by move 0 from (i - 1, j - 1), which pairs source
            item i with target item j (counted from 1); by move 1 from (i - 1, j); or by move 2 from (i, j - 1).
        lengths: ``[B]`` source items; by default N.
        target_lengths: ``[B]`` target items; by default M.

    Example:
        >>> MonotoneAlignment.needleman_wunsch(torch.tensor([[[-1.0, 1.0]]]), gap=-1.0).argmax
        tensor([[[-1,  2, -1],
                 [-1, -1,  0]]])
    """

    def __init__(
        self,
        moves: Tensor,
        lengths: Lengths = None,
        target_lengths: Lengths = None,
        *,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_scores("moves", moves, ["B", "N + 1", "M + 1", 3])
        _, rows, columns, _ = moves.shape
        if rows == 0 or columns == 0:
            raise ValueError(f"moves has shape {list(moves.shape)}, expected [B, N + 1, M + 1, 3]")
        super().__init__(
            monotone_paths,
            {"moves": moves},
            lengths,
            rows - 1,
            [rows, columns],
            other_lengths={"target_lengths": (target_lengths, columns - 1)},
            backend=backend,
            validate_args=validate_args,
        )

    @classmethod
    def needleman_wunsch(
        cls, matches: Tensor, gap: float | Tensor, *lengths: Lengths, **options: Any
    ) -> MonotoneAlignment:
        """Global alignment: ``matches[B, N, M]`` scores each pair, and ``gap`` each item that is left unpaired."""
        check_scores("matches", matches, ["B", "N", "M"])
        pairs = pad(matches, (1, 0, 1, 0))
        gaps = torch.zeros_like(pairs) + gap
        return cls(torch.stack([pairs, gaps, gaps], -1), *lengths, **options)

    @classmethod
    def time_warping(cls, matches: Tensor, *lengths: Lengths, **options: Any) -> MonotoneAlignment:
        """Dynamic time warping: a path runs from the first pair to the last, and scores each pair that it passes."""
        check_scores("matches", matches, ["B", "N", "M"])
        return cls(pad(matches, (1, 0, 1, 0), value=-math.inf)[..., None].expand(-1, -1, -1, 3), *lengths, **options)

    @property
    def target_lengths(self) -> Tensor:
        return self._length(1)

    @property
    def _grid(self) -> tuple[Tensor, Tensor]:
        rows, columns = self.event_shape
        return torch.arange(rows, device=self.device)[:, None], torch.arange(columns, device=self.device)

    @property
    def _inside(self) -> Tensor:
        i, j = self._grid
        return (i <= self.lengths[:, None, None]) & (j <= self.target_lengths[:, None, None])

    def from_choices(self, choices: Tensor) -> Tensor:
        return choices.squeeze(-1)

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        i, j = (index.flatten() for index in torch.broadcast_tensors(*self._grid))
        return {"moves": Parts((i, j, structures.flatten(-2)), ((structures >= 0) & self._inside).flatten(-2))}

    def is_valid(self, structures: Tensor) -> Tensor:
        """A path leaves each point as often as it enters, except at its two ends."""
        (i, j), moves = self._grid, torch.where(self._inside, structures, -1)
        is_last = (i == self.lengths[:, None, None]) & (j == self.target_lengths[:, None, None])
        balance = (moves != -1).long() + ((i == 0) & (j == 0)).long() - is_last.long()
        for move, (down, across) in enumerate(_STEPS):
            balance = balance - pad((moves == move).long(), (-across, across, -down, down))
        return (balance == 0).flatten(-2).all(-1)

    def check(self, structures: Tensor) -> Tensor:
        return checked(
            structures, (structures.clamp(-1, 2) != structures) & self._inside, "path", "-1 or a move from 0 to 2"
        )

    def allowed_by(self, partial: Tensor) -> dict[str, Tensor]:
        """A path passes a point exactly if it never gets ahead of it in one sequence while behind in the other."""
        known = (partial >= 0) & self._inside
        counts = pad(known.cumsum(1).cumsum(2), (1, 0, 1, 0))  # of known points with row < a and column < b
        (i, j), allowed = self._grid, []
        for move, (down, across) in enumerate(_STEPS):
            before = counts[:, (i - down + 1).clamp(min=0), (j - across + 1).clamp(min=0)]
            after = counts[:, -1:, -1:] - counts[:, i, -1] - counts[:, -1:, j] + counts[:, i, j]
            allowed.append((before + after == counts[:, -1:, -1:]) & (~known | (partial == move)))
        return {"moves": torch.stack(allowed, -1)}
