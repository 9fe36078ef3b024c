"""The CPU back end: vectors within a sentence, and threads across sentences."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from structnlp.chart.backends import threads
from structnlp.chart.backends.numba_launch import launch
from structnlp.structures.spanning.answers import answer
from structnlp.structures.spanning.cpu import arborescence, labels, matrix_tree, ranking, sampling
from structnlp.structures.spanning.cpu.tables import row_length
from structnlp.structures.spanning.graphs import Graphs, Merged
from structnlp.structures.spanning.kernels import Algorithm, Kernels
from structnlp.structures.spanning.ranking import in_order

_HOMES = {"sum_trees": matrix_tree, "best_trees": arborescence, "rank_trees": ranking, "sample_trees": sampling}


@cache
def _plan(algorithm: Algorithm, size: int) -> tuple[Any, int, int]:
    """The function, the length of its tables' rows, and the bytes that a thread needs."""
    home, stride = _HOMES[algorithm], row_length(size)
    return getattr(home, algorithm), stride, 8 * stride * home.rows_needed(size)


class NumbaKernels(Kernels):
    def launch(self, algorithm: Algorithm, jobs: int, graphs: Graphs, *arguments: Tensor | int | None) -> None:
        (arcs, lengths, single_root), size = graphs, graphs.arcs.shape[1]
        function, stride, room_bytes = _plan(algorithm, size)
        graphs.require_room(threads.needed(jobs) * room_bytes)
        is_double = arcs.dtype == torch.float64
        launch(function, jobs, room_bytes, arcs.contiguous(), lengths, size, stride, is_double, single_root, *arguments)

    def merge_labels(self, arcs: Tensor, sums: bool, has_entropy: bool = False) -> Merged:
        (batch, size, _, count), is_double = arcs.shape, arcs.dtype == torch.float64
        scores = arcs.new_empty(arcs.shape[:3], dtype=torch.float64)
        merged = Merged(
            scores, arcs.new_empty(arcs.shape) if sums else None, torch.empty_like(scores) if has_entropy else None
        )
        launch(labels.merge_labels, batch * size, 0, arcs.contiguous(), size, count, is_double, *merged)
        return merged

    def rank_labels(self, arcs: Tensor, heads: Tensor, count: int) -> tuple[Tensor, Tensor]:
        (batch, trees, size), ranked = heads.shape, heads.new_empty(*heads.shape, count)
        scores = torch.empty_like(ranked, dtype=torch.float64)
        given = (arcs.contiguous(), size, arcs.shape[3], arcs.dtype == torch.float64, heads.contiguous(), trees)
        launch(labels.rank_labels, batch, 0, *given, count, scores, ranked)
        return scores, ranked

    def rank_trees(self, graphs: Graphs, count: int) -> tuple[Tensor, Tensor]:
        arcs, (batch, size) = graphs.arcs, graphs.arcs.shape[:2]
        graphs.require_room(8 * batch * count * (3 * size + ranking.NOTES))
        totals, notes = arcs.new_empty(batch, count, dtype=torch.float64), (batch, count, ranking.NOTES)
        heads = arcs.new_empty(batch, count, size, dtype=torch.int64)
        self.launch("rank_trees", batch, graphs, count, heads.new_empty(notes), totals, heads)
        return in_order(totals, heads)

    def jobs_at_once(self, graphs: Graphs) -> int:
        return threads.available()


run = partial(answer, NumbaKernels())
