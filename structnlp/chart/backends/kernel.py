"""What the two compiled back ends do alike around a launch."""

from __future__ import annotations

import math
import threading
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

from structnlp.chart.batch import Batch, extents_of, require_memory, shape_of
from structnlp.chart.form import BYTES, Program, Type
from structnlp.chart.queries import Query

SCORE_TYPES: dict[torch.dtype, Type] = {torch.float32: "float32", torch.float64: "float64"}
_COMPILING = threading.Lock()


class _Room(NamedTuple):
    extents: tuple[int, ...]
    chart_bytes: int  # for one sentence
    output_bytes: int
    outputs: list[tuple[tuple[int, ...], torch.dtype]]


class Kernel:
    """A query in printed form. It is compiled on its first run.

    One that ``may_give_up`` returns a total of NaN for a sentence whose scores its numbers cannot hold. A second
    kernel, the retry, then runs on just the sentences whose total is NaN.
    """

    may_give_up = False

    def __init__(self, query: Query, program: Program, source: str) -> None:
        self.query, self.program, self.source = query, program, source
        self._outputs = program.outputs
        self._module: ModuleType | None = None
        self._room = lru_cache(maxsize=1024)(self._measure)

    def run(self, batch: Batch, earlier: list[Tensor] | None = None) -> list[Tensor]:
        """The total of each sentence in float64, then the query's other outputs. A retry amends ``earlier`` ones."""
        size, scores, _, draws = batch
        extents, chart_bytes, output_bytes, shapes = self._room(size, draws, *[each.shape for each in scores])
        device, charts = scores[0].device, 1 if size == 1 else self._charts_at_once(size)
        require_memory(charts * chart_bytes + output_bytes, device, self.program, size, extents)
        outputs = earlier or [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in shapes]
        if size:
            self._launch(batch, extents, charts, chart_bytes, outputs)
        return outputs

    def _measure(self, size: int, draws: int, *inputs: torch.Size) -> _Room:
        if self._module is None:
            with _COMPILING:
                self._module = self._module or self._compile()
        extents = extents_of(self.query.recurrence, inputs, size) + ((draws,) if draws else ())
        named = dict(zip(self.program.extents, extents, strict=True))
        self._check(named)
        shapes = [((size, *shape_of(self.program, table, named)), table.type) for table in self._outputs]
        output_bytes = sum(math.prod(shape) * BYTES[kind] for shape, kind in shapes)
        outputs = [(shape, getattr(torch, kind)) for shape, kind in shapes]
        return _Room(extents, self._module.bytes_per_chart(*extents), output_bytes, outputs)

    def _check(self, extents: dict[str, int]) -> None:
        """A chance to refuse a chart that the back end cannot address."""

    def _compile(self) -> ModuleType:
        raise NotImplementedError

    def _charts_at_once(self, batch_size: int) -> int:
        raise NotImplementedError

    def _launch(
        self, batch: Batch, extents: tuple[int, ...], charts: int, chart_bytes: int, outputs: list[Tensor]
    ) -> None:
        raise NotImplementedError
