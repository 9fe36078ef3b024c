"""Global and local alignment, in O(N M)."""

import math
from typing import Any

import torch
import torch_struct
from torch import Tensor

from structnlp.chart import Chart, Weight, recurrence
from structnlp.interop.torch_struct.choices import Choices
from structnlp.interop.torch_struct.distribution import Event, StructDistribution
from structnlp.structures.alignment import MonotoneAlignment
from structnlp.structures.structure import Lengths, Structure
from structnlp.structures.validation import check_scores

_MATCH, _DOWN, _ACROSS = range(3)  # as in `MonotoneAlignment`; torch-struct puts the last one first


@recurrence
def local_paths(chart: Chart) -> Weight:
    """Smith-Waterman: ``path[i, j]`` holds the paths that end at (i, j), and ``matched`` those that end in a match."""
    n, m = chart.length("n"), chart.length("m")
    moves = chart.scores("moves", n + 1, m + 1, 3, key=(0, 1))
    matched, path = (
        chart.table(name, n + m + 1, n + 1, layout=lambda i, j: (i + j, i)) for name in ("matched", "path")
    )

    for diagonal in chart.steps("diagonal", 2, n + m + 1):
        for i in chart.each("i", 1, n + 1):
            j = diagonal - i
            with chart.when((j >= 1) & (j <= m)):
                match = moves[i, j, _MATCH]
                matched[i, j] = match + (path[i - 1, j - 1] * match).where((i >= 2) & (j >= 2))
                path[i, j] = (
                    matched[i, j]
                    + (path[i - 1, j] * moves[i, j, _DOWN]).where(i >= 2)
                    + (path[i, j - 1] * moves[i, j, _ACROSS]).where(j >= 2)
                )
    return chart.sum(matched[i, j] for i in chart.each("i", 1, n + 1) for j in chart.each("j", 1, m + 1))


class AlignmentCRF(StructDistribution):
    """Paths through a grid, from ``log_potentials[B, N, M, 3]`` for reaching (i, j) from j - 1, from both, from i - 1.

    Args:
        local: whether a path runs between any two matches, and not from a match at (0, 0) to the last cell.
        lengths: ``[B]`` rows of each grid.
        max_gap: the furthest that j may be from i.
    """

    struct = torch_struct.Alignment
    _parts = ("moves",)

    def __init__(
        self, log_potentials: Tensor, local: bool = False, lengths: Lengths = None, max_gap: int | None = None
    ) -> None:
        self.local, self.max_gap = local, max_gap
        super().__init__(log_potentials, lengths)

    def _build(self, *potentials: Tensor) -> Structure:
        [cells] = potentials
        check_scores("log_potentials", cells, ["B", "N", "M", 3])
        _, rows, columns, _ = cells.shape
        if self.max_gap is not None:
            i, j = (torch.arange(size, device=cells.device) for size in (rows, columns))
            cells = cells.masked_fill((i[:, None] - j).abs()[..., None] > self.max_gap, -math.inf)
        # Our paths start one step before the first cell, and the forbidden border makes that step a match.
        moves = torch.nn.functional.pad(cells.roll(-1, -1), (0, 0, 1, 0, 1, 0), value=-math.inf)
        if not self.local:
            return MonotoneAlignment(moves, self.lengths)
        shape, targets = [rows + 1, columns + 1, 1], {"columns": (None, columns)}
        return Choices(local_paths, {"moves": moves}, self.lengths, rows, shape, other_lengths=targets)

    def _arrange(self, *parts: Tensor) -> Event:
        return parts[0][..., 1:, 1:, :].roll(1, -1)

    def _struct(self, sr: Any = None) -> Any:
        algorithm = super()._struct(sr)
        algorithm.local, algorithm.max_gap = self.local, self.max_gap
        return algorithm
