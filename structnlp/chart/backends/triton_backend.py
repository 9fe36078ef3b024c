"""The GPU back end."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import torch
import triton
from torch import Tensor

from structnlp.chart.backends.cache import folder, import_source
from structnlp.chart.backends.kernel import SCORE_TYPES, Kernel
from structnlp.chart.backends.triton_printer import TritonPrinter, Tuning
from structnlp.chart.batch import Batch, ChartTooLargeError, extents_of, shape_of, with_strides
from structnlp.chart.queries import Query, lower, runs_deep, suits_blocks
from structnlp.chart.recurrences import program_of
from structnlp.chart.semirings import Logarithms

TUNING = Tuning()
_LARGEST_CEILING = 128
_SPREAD_PROGRAMS, _MOST_PARTS = 2048, 64


class TritonKernel(Kernel):
    def __init__(self, query: Query, dtype: torch.dtype, ceilings: tuple[tuple[str, int], ...], is_retry: bool) -> None:
        score_type = SCORE_TYPES[dtype]
        summing = Logarithms(score_type, "float64" if runs_deep(query) else score_type)
        self.may_give_up = not is_retry and suits_blocks(query)
        program = lower(query, score_type, None if self.may_give_up else summing, copies_scores=False)
        printer = TritonPrinter(program, dict(ceilings), TUNING, is_retry)
        super().__init__(query, program, printer.source())
        self.launches, self.parameters = printer.launches, printer.parameters()
        self._compiled: dict[tuple[str, torch.device], Any] = {}

    def _compile(self) -> ModuleType:
        return import_source(self.source)

    def _measure(self, extents: tuple[int, ...]) -> tuple[int, int, list[tuple[tuple[int, ...], torch.dtype]]]:
        named = dict(zip(self.program.extents, extents, strict=True))
        for table in (*self.program.inputs, *self.program.written("chart")):
            if (entries := math.prod(shape_of(self.program, table, named))) >= 2**31:
                size = f"{entries:,} entries ({entries * 4 / 2**30:,.1f} GiB or more)"
                raise ChartTooLargeError(f"{table.name} has {size} for one sentence; on a GPU the limit is 2**31")
        return super()._measure(extents)

    def _charts_at_once(self, batch_size: int) -> int:
        return batch_size

    def _launch(
        self, batch: Batch, extents: tuple[int, ...], charts: int, chart_bytes: int, outputs: list[Tensor]
    ) -> None:
        device = outputs[0].device
        room = torch.empty(charts * chart_bytes + 8, dtype=torch.int8, device=device)
        arguments: list[Any] = [room, chart_bytes, *extents]
        for lengths in batch.lengths:
            arguments += (_no_lengths(device), 0) if lengths is None else (lengths, 1)
        for scores, strides in map(with_strides, batch.scores, self.program.inputs):
            arguments += (scores, *strides)
        arguments += outputs
        parts = min(max(_SPREAD_PROGRAMS // batch.size, 1), _MOST_PARTS if device.type == "cuda" else 2)
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            for launch in self.launches:
                grid = (batch.size, parts if launch.is_spread else 1, 1)
                if compiled := self._compiled.get((launch.name, device)):
                    compiled[grid](*arguments)  # nothing is specialised, so Triton's dispatch can be skipped
                    continue
                with triton.knobs.cache.scope():
                    triton.knobs.cache.dir = str(folder() / "triton")
                    function = getattr(self._module, launch.name)
                    self._compiled[launch.name, device] = function[grid](*arguments, num_warps=launch.warps)


@cache
def _no_lengths(device: torch.device) -> Tensor:
    return torch.empty(1, dtype=torch.int64, device=device)


_kernel = cache(TritonKernel)


@lru_cache(maxsize=4096)
def _ceilings(recurrence: str, extents: tuple[int, ...]) -> tuple[tuple[str, int], ...]:
    program = program_of(recurrence)
    sizes = zip(program.sizes, extents[len(program.lengths) :], strict=True)
    return tuple((name, max(triton.next_power_of_2(size), 4)) for name, size in sizes if size <= _LARGEST_CEILING)


def kernel(query: Query, batch: Batch, is_retry: bool = False) -> TritonKernel:
    extents = extents_of(query.recurrence, tuple([scores.shape for scores in batch.scores]), batch.size)
    return _kernel(query, batch.scores[0].dtype, _ceilings(query.recurrence, extents), is_retry)


def run(query: Query, batch: Batch) -> list[Tensor]:
    first = kernel(query, batch)
    outputs = first.run(batch)
    # Launching a retry that returns at once costs less than waiting to see whether it is needed.
    return kernel(query, batch, is_retry=True).run(batch, outputs) if first.may_give_up else outputs
