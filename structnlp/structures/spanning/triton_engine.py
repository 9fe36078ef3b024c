"""The GPU back end: one launch for each algorithm, and nothing that waits for the device."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
import triton
from torch import Tensor

from structnlp.chart.backends.cache import folder
from structnlp.structures.spanning.answers import answer
from structnlp.structures.spanning.gpu import arborescence, matrix_tree, sampling
from structnlp.structures.spanning.gpu.tables import row_length
from structnlp.structures.spanning.graphs import Graphs
from structnlp.structures.spanning.kernels import Algorithm, Kernels

_HOMES = {"sum_trees": matrix_tree, "best_trees": arborescence, "sample_trees": sampling}
WARPS = {"sum_trees": 8, "best_trees": 4, "sample_trees": 8}
_SAMPLING_PROGRAMS = 512
_compiled: dict[tuple[Any, ...], Any] = {}


def start(kernel: Any, jobs: int, arguments: list[Any], warps: int) -> None:
    device = arguments[0].device
    key = (
        kernel.fn,
        device,
        *[each.dtype if isinstance(each, Tensor) else each and each >= 2**31 for each in arguments],
    )
    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        if compiled := _compiled.get(key):
            compiled[jobs, 1, 1](*arguments)  # nothing is specialised, so Triton's dispatch can be skipped
            return
        with triton.knobs.cache.scope():
            triton.knobs.cache.dir = str(folder() / "triton")
            _compiled[key] = kernel[(jobs,)](*arguments, num_warps=warps)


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
        start(getattr(home, algorithm), jobs, [*shared, *arguments], WARPS[algorithm])

    def jobs_at_once(self, graphs: Graphs) -> int:
        return _SAMPLING_PROGRAMS if graphs.arcs.is_cuda else 1


run = partial(answer, TritonKernels())
