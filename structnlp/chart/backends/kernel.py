"""What the two compiled back ends do alike around a launch."""

from __future__ import annotations

import math
import threading
from functools import lru_cache
from types import ModuleType

import torch
from torch import Tensor

from structnlp.chart.batch import Batch, extents_of, require_memory, shape_of
from structnlp.chart.form import BYTES, Program, Type
from structnlp.chart.queries import Query

SCORE_TYPES: dict[torch.dtype, Type] = {torch.float32: "float32", torch.float64: "float64"}
_COMPILING = threading.Lock()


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
        self._sizes = lru_cache(maxsize=1024)(self._measure)

    def run(self, batch: Batch, earlier: list[Tensor] | None = None) -> list[Tensor]:
        """The total of each sentence in float64, then the query's other outputs. A retry amends ``earlier`` ones."""
        if self._module is None:
            with _COMPILING:
                self._module = self._module or self._compile()
        extents = extents_of(self.query.recurrence, tuple([scores.shape for scores in batch.scores]), batch.size)
        extents += (batch.draws,) if batch.draws else ()
        chart_bytes, output_bytes, shapes = self._sizes(extents)
        device, charts = batch.scores[0].device, self._charts_at_once(batch.size)
        require_memory(charts * chart_bytes + batch.size * output_bytes, device, self.program, batch.size, extents)
        outputs = earlier or [torch.empty((batch.size, *shape), dtype=dtype, device=device) for shape, dtype in shapes]
        if batch.size:
            self._launch(batch, extents, charts, chart_bytes, outputs)
        return outputs

    def _measure(self, extents: tuple[int, ...]) -> tuple[int, int, list[tuple[tuple[int, ...], torch.dtype]]]:
        assert self._module
        named = dict(zip(self.program.extents, extents, strict=True))
        shapes = [(shape_of(self.program, table, named), table.type) for table in self._outputs]
        output_bytes = sum(math.prod(shape) * BYTES[kind] for shape, kind in shapes)
        return self._module.bytes_per_chart(*extents), output_bytes, [(s, getattr(torch, kind)) for s, kind in shapes]

    def _compile(self) -> ModuleType:
        raise NotImplementedError

    def _charts_at_once(self, batch_size: int) -> int:
        raise NotImplementedError

    def _launch(
        self, batch: Batch, extents: tuple[int, ...], charts: int, chart_bytes: int, outputs: list[Tensor]
    ) -> None:
        raise NotImplementedError
