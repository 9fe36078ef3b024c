"""The backtrace: mark the result as used, then let each used cell mark the factors of its best term."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from structnlp.chart import declared, domains
from structnlp.chart.form import (
    Const,
    Expr,
    Load,
    Placed,
    Position,
    Program,
    Rule,
    Store,
    Table,
    map_rules,
    substitute,
)
from structnlp.chart.indices import Index, as_index, variable
from structnlp.chart.semirings import Max
from structnlp.chart.transforms.inside import TOTAL, Inside, field


def choices_table(program: Program, scores: Table) -> Table:
    """For each key of ``scores``, the other indices of the part taken, or -1. With no other axes, a part taken has 0."""
    shape = program.padded_shape(scores)
    others = as_index(max(len(shape) - len(scores.key), 1))
    return Table(f"{scores.name}_choices", (*(shape[axis] for axis in scores.key), others), "int64", "output")


def backtrace(inside: Inside, wanted: tuple[str, ...]) -> Program:
    """The forward pass under `Max`, followed by the choices that the best structure makes among ``wanted`` scores."""
    source = inside.source
    outputs = {scores: choices_table(source, scores) for scores in source.inputs if scores.name in wanted}
    # A nested sum with one term is traced by the rule that reads it, which saves a round through memory.
    inlined = {
        declared.target(place.rule).table: place.rule
        for place in source.rules
        if declared.target(place.rule).table.used_in_place and len(declared.terms(place.rule)) == 1
    }

    def used(cell: Load) -> Load:
        return field(cell, "used", "int8")

    def mark(rule: Rule, number: int, values: dict[str, Index], lookups: list[tuple[str, Expr]]) -> Iterator[Store]:
        term = declared.terms(rule)[number]
        for name in term.over:
            chosen = f"{declared.target(rule).table.name}_{name}"
            lookups.append((chosen, substitute(inside.stored(rule, Max.choice(number, name)), values)))
            values = values | {name: variable(chosen)}
        for factor in declared.factors(term):
            cell: Load = substitute(factor, values)
            if cell.table in inlined:
                yield from mark(inlined[cell.table], 0, values, lookups)
            elif cell.table.role != "input":
                yield used(cell), Const(1, "int8")
            elif cell.table in outputs:
                key = tuple(cell.at[axis] for axis in cell.table.key)
                others = [index for axis, index in enumerate(cell.at) if axis not in cell.table.key]
                for slot, index in enumerate(others or [as_index(0)]):
                    yield Load(outputs[cell.table], (*key, as_index(slot))), Position(index).to("int64")

    def trace(place: Placed) -> Iterator[Rule]:
        rule, cell = place.rule, declared.target(place.rule)
        if cell.table in inlined:
            return
        for number in range(len(declared.terms(rule))):
            guard = TOTAL > -math.inf if cell is declared.RESULT else used(cell) > 0
            if len(declared.terms(rule)) > 1:
                guard &= inside.stored(rule, "term").equals(number)
            lookups: list[tuple[str, Expr]] = []
            if stores := tuple(mark(rule, number, {}, lookups)):
                yield replace(rule, stores=stores, guard=guard, lookups=tuple(lookups))

    def clear(place: Placed) -> list[Rule]:
        return [replace(place.rule, stores=(*next(forward).rule.stores, (used(declared.target(place.rule)), unused)))]

    def blank(output: Table) -> Rule:
        cells, at = source.axes(output)
        return Rule(cells, domains.within(at, output.shape), ((Load(output, at), Const(-1, "int64")),))

    forward, unused = iter(inside.program.rules), Const(0, "int8")
    body = (
        *map(blank, outputs.values()),
        *map_rules(source.body, clear),
        *map_rules(source.body, trace, backwards=True),
    )
    return replace(inside.program, body=body)
