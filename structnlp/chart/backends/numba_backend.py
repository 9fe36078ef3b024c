"""The CPU back end: vectors within a sentence, and threads across sentences."""

from __future__ import annotations

import math
from array import array
from functools import cache
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from structnlp.chart.backends import threads
from structnlp.chart.backends.cache import import_source
from structnlp.chart.backends.kernel import SCORE_TYPES, Kernel
from structnlp.chart.backends.numba_printer import NumbaPrinter
from structnlp.chart.batch import Batch, with_strides
from structnlp.chart.queries import Query, lower, runs_deep, suits_blocks
from structnlp.chart.semirings import NarrowScaled, Scaled

_CPU = torch.device("cpu")
_MARGIN = 128  # bytes before and after the charts, into which an unmasked vector may read


class NumbaKernel(Kernel):
    def __init__(self, query: Query, dtype: torch.dtype, is_retry: bool) -> None:
        summing: Scaled | None = Scaled("float64")
        if not is_retry and suits_blocks(query):
            summing, self.may_give_up = None, True
        elif not is_retry and query.sums and dtype == torch.float32 and not runs_deep(query):
            summing, self.may_give_up = NarrowScaled(), True
        program = lower(query, SCORE_TYPES[dtype], summing, copies_scores=True)
        super().__init__(query, program, NumbaPrinter(program).source(is_retry))

    def _compile(self) -> ModuleType:
        return import_source(self.source, depends_on=Path(__file__).with_name("lanes.py").read_bytes())

    def _charts_at_once(self, batch_size: int) -> int:
        return min(threads.available(), batch_size)

    def _launch(
        self, batch: Batch, extents: tuple[int, ...], charts: int, chart_bytes: int, outputs: list[Tensor]
    ) -> None:
        assert self._module
        room = torch.empty(charts * chart_bytes + 2 * _MARGIN, dtype=torch.int8, device=_CPU)
        numbers = [0, 0, batch.size, room.data_ptr() + _MARGIN, chart_bytes, *extents]
        for lengths in batch.lengths:
            numbers.append(0 if lengths is None else lengths.data_ptr())
        inputs = list(map(with_strides, batch.scores, self.program.inputs))  # keeps any copies alive
        for scores, strides in inputs:
            numbers += (scores.data_ptr(), *strides)
        numbers += map(Tensor.data_ptr, outputs)
        arguments = array("q", numbers)
        threads.run(self._module.kernel.address, arguments.buffer_info()[0], charts)


_kernel = cache(NumbaKernel)


def kernel(query: Query, batch: Batch, is_retry: bool = False) -> NumbaKernel:
    return _kernel(query, batch.scores[0].dtype, is_retry)


def run(query: Query, batch: Batch) -> list[Tensor]:
    first = _kernel(query, batch.scores[0].dtype, False)
    outputs = first.run(batch)
    if first.may_give_up and any(map(math.isnan, outputs[0].tolist())):
        kernel(query, batch, is_retry=True).run(batch, outputs)
    return outputs
