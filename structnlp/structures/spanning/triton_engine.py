"""The GPU back end: one launch for each algorithm, and nothing that waits for the device."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor

from structnlp.chart.backends import triton_launch
from structnlp.structures.spanning.answers import answer
from structnlp.structures.spanning.gpu import arborescence, matrix_tree, sampling
from structnlp.structures.spanning.gpu.tables import row_length
from structnlp.structures.spanning.graphs import Graphs
from structnlp.structures.spanning.kernels import Algorithm, Kernels

_HOMES = {"sum_trees": matrix_tree, "best_trees": arborescence, "sample_trees": sampling}
WARPS = {"sum_trees": 8, "best_trees": 4, "sample_trees": 8}
_SAMPLING_PROGRAMS = 512


class TritonKernels(Kernels):
    def launch(self, algorithm: Algorithm, jobs: int, graphs: Graphs, *arguments: Tensor | int | None) -> None:
        if not jobs:
            return
        home, arcs, size = _HOMES[algorithm], graphs.arcs.contiguous(), graphs.arcs.shape[1]
        stride = row_length(size)
        room_size = stride * home.rows_needed(size)
        graphs.require_room(8 * jobs * room_size)
        room = arcs.new_empty(jobs * room_size, dtype=torch.float64)
        lengths = (room.view(torch.int64), 0) if graphs.lengths is None else (graphs.lengths, 1)
        shared = [room, room_size, arcs, *lengths, size, stride, int(graphs.single_root)]
        triton_launch.start(getattr(home, algorithm), jobs, [*shared, *arguments], WARPS[algorithm])

    def jobs_at_once(self, graphs: Graphs) -> int:
        return _SAMPLING_PROGRAMS if graphs.arcs.is_cuda else 1


run = partial(answer, TritonKernels())
