"""The reference back end: interprets a declared program with tensor operations, in any semiring.

Semirings follow torch-struct's protocol, in which a weight has one extra leading axis. Derivatives of any order come
from autograd, so this back end also checks the transforms independently.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from structnlp.chart import declared, domains
from structnlp.chart.backends.torch_lists import ListInterpreter
from structnlp.chart.batch import Batch, extents_of, require_memory, shape_of, widest_float
from structnlp.chart.domains import Domain
from structnlp.chart.form import Load, Program, Reduce, Rule, Statement, Sweep, Table
from structnlp.chart.indices import Index, variable
from structnlp.chart.recurrences import program_of

Values = dict[str, Any]  # each variable as a number, or as a tensor on the CPU whose first axis is the batch


def _each_rank(cells: Sequence[Tensor]) -> Any:
    return (slice(None), *cells)


class _Rows:
    """A table shaped ``[semiring, batch, ...]``, in rows, so that a step's derivative touches only those it read."""

    def __init__(self, rows: Sequence[Tensor], shape: Sequence[int]) -> None:
        self.rows, self.shape = list(rows), shape

    def _block(self, at: Sequence[Tensor]) -> tuple[int, Tensor]:
        first, last = int(at[0].min()), int(at[0].max())
        return first, torch.stack(self.rows[first : last + 1], 2)

    def read(self, sentences: Tensor, at: Sequence[Tensor]) -> Tensor:
        at = [index.clamp(0, extent - 1) for index, extent in zip(at, self.shape, strict=True)]
        first, block = self._block(at)
        cells = (sentences.clamp(max=block.shape[1] - 1), at[0] - first, *at[1:])
        return block[_each_rank(cells)]

    def write(self, sentences: Tensor, at: Sequence[Tensor], weights: Tensor) -> None:
        first, block = self._block(at)
        block[_each_rank((sentences, at[0] - first, *at[1:]))] = weights
        self.rows[first : first + block.shape[2]] = block.unbind(2)


class Interpreter:
    def __init__(
        self, program: Program, extents: dict[str, int], weights: Sequence[Tensor], size: int, semiring: Any
    ) -> None:
        self.program, self.extents, self.size, self.semiring = program, extents, size, semiring
        self.zero = semiring.zero_(weights[0].new_empty(semiring.size(), 1))
        self.one = semiring.one_(weights[0].new_empty(semiring.size(), 1))
        self.tables: dict[Table, _Rows] = {}
        for table, given in zip(program.inputs, weights, strict=True):
            given = given if given.dim() == len(table.shape) + 2 else given.unsqueeze(1)
            given = given if table.shape else given.unsqueeze(2)
            self.tables[table] = _Rows(given.unbind(2), given.shape[2:])
        for table in program.written("chart"):
            shape = shape_of(program, table, extents) or (1,)
            self.tables[table] = _Rows([self._filled(self.zero, (size, *shape[1:]))] * shape[0], shape)

    @staticmethod
    def _filled(weight: Tensor, shape: Sequence[int]) -> Tensor:
        return weight.view(-1, *[1] * len(shape)).expand(-1, *shape)

    def _range(self, name: str, domain: Domain, values: Values) -> range:
        """The values that a variable takes in any sentence."""
        fixed = {key: Index({}, value) for key, value in values.items() if isinstance(value, int)}
        low, high = domains.constant_range(domains.substitute(self.program.facts + domain, fixed), name)
        assert low is not None and high is not None
        return range(low, high + 1)

    def _grid(self, names: Sequence[str], domain: Domain, values: Values, rank: int) -> tuple[Values, Tensor]:
        """Give each variable an axis after the first ``rank``; also returns which points lie in the domain."""
        ranges = [self._range(name, domain, values) for name in names]
        widened = {
            key: value if isinstance(value, int) else value.view(*value.shape, *[1] * len(names))
            for key, value in values.items()
        }
        inside = torch.ones([1] * rank + [len(each) for each in ranges], dtype=torch.bool, device="cpu")
        for axis, (name, each) in enumerate(zip(names, ranges, strict=True)):
            shape = [len(each) if other == rank + axis else 1 for other in range(inside.dim())]
            widened[name] = torch.arange(len(each), device="cpu").view(shape) + each.start
        for constraint in domain:
            inside = inside & (constraint.evaluate(widened) >= 0)
        return widened, inside

    def _at(self, cell: Load, values: Mapping[str, Any]) -> list[Tensor]:
        return [torch.as_tensor(index.evaluate(values), device="cpu") for index in cell.at or (Index({}),)]

    def _select(self, inside: Tensor, weights: Tensor) -> Tensor:
        return torch.where(inside.to(weights.device), weights, self._filled(self.zero, [1] * inside.dim()))

    def _term(self, term: Reduce, domain: Domain, values: Values, cells: Tensor) -> Tensor:
        """The weights of a term for each cell, along a last axis."""
        values, inside = self._grid(term.over, domain + term.domain, values, cells.dim())
        shape = (*cells.shape, *inside.shape[cells.dim() :])
        if not inside.any():
            return self._filled(self.zero, (*cells.shape, 1))
        product = None
        for factor in declared.factors(term):
            # Masking each factor keeps NaN in the padding out of the gradients too.
            weights = self._select(
                inside, self.tables[factor.table].read(values["'sentence"], self._at(factor, values))
            )
            weights = weights.expand(-1, *shape).contiguous()
            product = weights if product is None else self.semiring.mul(product, weights)
        product = self._select(inside, self._filled(self.one, shape) if product is None else product)
        return product.reshape(product.shape[0], *cells.shape, -1)

    def _rule(self, rule: Rule, outer: Domain, values: Values) -> None:
        values, inside = self._grid(rule.cells, outer + rule.domain, values, 1)
        inside = inside.expand(self.size, *inside.shape[1:])
        if not inside.any() or not declared.terms(rule):
            return
        terms = torch.cat([self._term(term, outer + rule.domain, values, inside) for term in declared.terms(rule)], -1)
        weights = self.semiring.sum(terms) if declared.has_alternatives(rule) else terms.squeeze(-1)
        cell = declared.target(rule)
        sentences, *at = (
            index.expand(inside.shape)[inside] for index in (values["'sentence"], *self._at(cell, values))
        )
        self.tables[cell.table].write(sentences, at, weights[:, inside])

    def result(self, values: Values) -> Tensor:
        self.run(self.program.body, (), values)
        return self.tables[declared.RESULT.table].rows[0]

    def run(self, body: Sequence[Statement], outer: Domain, values: Values) -> None:
        for statement in body:
            if isinstance(statement, Sweep):
                for step in self._range(statement.step, outer + statement.domain, values):
                    self.run(statement.body, outer + statement.domain, values | {statement.step: step})
            else:
                self._rule(statement, outer, values)


@lru_cache(maxsize=1024)
def _memory(recurrence: str, sizes: tuple[int, ...], keeps_terms: bool) -> int:
    """An estimate of the entries that one sentence needs; autograd keeps every term of every sum."""
    program = program_of(recurrence)
    extents = dict(zip(program.extents, sizes, strict=True))
    fixed = program.facts + tuple(
        b for name, value in extents.items() for b in variable(name).equals(value).constraints
    )
    entries = sum(math.prod(shape_of(program, table, extents)) for table in program.written("chart"))
    for place in program.rules:
        for term in declared.terms(place.rule):
            names = (*place.steps * keeps_terms, *place.rule.cells, *term.over)
            for column in (index for each in domains.members(place.domain + term.domain) for index in each.columns):
                fixed_by_row = next((name for name in reversed(names) if column[name]), None)
                names = tuple(name for name in names if name != fixed_by_row)
            ranges = (domains.constant_range(fixed + place.domain + term.domain, name) for name in names)
            entries += math.prod((high or 0) - (low or 0) + 1 for low, high in ranges)
    return entries


def require_room(recurrence: str, batch: Batch, width: int, differentiates: bool = False) -> None:
    """Refuse a batch whose chart cannot fit, with ``width`` numbers in each weight."""
    keeps_terms = differentiates or (torch.is_grad_enabled() and any(each.requires_grad for each in batch.scores))
    program, device = program_of(recurrence), batch.scores[0].device
    sizes = extents_of(recurrence, tuple(each.shape for each in batch.scores), batch.size)
    size = batch.size * width * _memory(recurrence, sizes, keeps_terms) * widest_float(device).itemsize
    require_memory(size, device, program, batch.size, sizes)


def reduce(recurrence: str, batch: Batch, semiring: Any) -> Tensor:
    """The result of a recurrence for each sentence, still with the semiring's leading axis.

    The scores must have that axis too, so call `require_room` before converting them. Lists do not.
    """
    program, weights = program_of(recurrence), batch.scores
    shapes = tuple(each.shape[table.type == "weight" :] for each, table in zip(weights, program.inputs, strict=True))
    sizes = extents_of(recurrence, shapes, batch.size)
    extents = dict(zip(program.extents, sizes, strict=True))
    values: Values = {**extents, "'sentence": torch.arange(batch.size, device="cpu")}
    for name, lengths, longest in zip(program.lengths, batch.lengths, sizes, strict=False):
        values[name] = longest if lengths is None else lengths.cpu().clamp(0, longest)
    interpreter = ListInterpreter if program.lists else Interpreter
    return interpreter(program, extents, weights, batch.size, semiring).result(values)
