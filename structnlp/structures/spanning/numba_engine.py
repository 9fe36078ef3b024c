"""The CPU back end: vectors within a sentence, and threads across sentences."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from structnlp.chart.backends import threads
from structnlp.chart.backends.numba_launch import launch
from structnlp.structures.spanning.answers import answer
from structnlp.structures.spanning.cpu import arborescence, labels, matrix_tree, sampling
from structnlp.structures.spanning.cpu.tables import row_length
from structnlp.structures.spanning.graphs import Graphs
from structnlp.structures.spanning.kernels import Algorithm, Kernels

_HOMES = {"sum_trees": matrix_tree, "best_trees": arborescence, "sample_trees": sampling}


@cache
def _plan(algorithm: Algorithm, size: int) -> tuple[Any, int, int]:
    """The function, the length of its tables' rows, and the bytes that a thread needs."""
    home, stride = _HOMES[algorithm], row_length(size)
    return getattr(home, algorithm), stride, 8 * stride * home.rows_needed(size)


class NumbaKernels(Kernels):
    def launch(self, algorithm: Algorithm, jobs: int, graphs: Graphs, *arguments: Tensor | int | None) -> None:
        arcs, size = graphs.arcs.contiguous(), graphs.arcs.shape[1]
        function, stride, room_bytes = _plan(algorithm, size)
        graphs.require_room(min(jobs, threads.available()) * room_bytes)
        is_double = arcs.dtype == torch.float64
        launch(
            function, jobs, room_bytes, arcs, graphs.lengths, size, stride, is_double, graphs.single_root, *arguments
        )

    def merge_labels(self, arcs: Tensor, sums: bool) -> tuple[Tensor, Tensor | None]:
        batch, size, _, count = arcs.shape
        merged, chances = (
            arcs.new_empty(arcs.shape[:3], dtype=torch.float64),
            arcs.new_empty(arcs.shape) if sums else None,
        )
        launch(
            labels.merge_labels,
            batch * size,
            0,
            arcs.contiguous(),
            size,
            count,
            arcs.dtype == torch.float64,
            merged,
            chances,
        )
        return merged, chances

    def jobs_at_once(self, graphs: Graphs) -> int:
        return threads.available()


run = partial(answer, NumbaKernels())
