"""Sums of products of rows, with their tangents: the inner loops of `plain`."""

# mypy: disable-error-code="call-arg, var-annotated"
# (mypy counts the typing context of an intrinsic among its arguments.)
from __future__ import annotations

from typing import Any, NamedTuple

from numba import boolean, int32

from structnlp.chart.backends.lanes import PREFETCH_BYTES, WIDTH, count_from, fold_sum, load, prefetch, spread, store
from structnlp.structures.spanning.cpu.tables import compiled, inlined

PANEL = 4  # rows summed at once, so that the processor waits for multiplications and not for loads
_AHEAD = 8  # rows; the processor does not foresee a walk down a long column


class Dual(NamedTuple):
    values: Any
    tangents: Any


class Terms(NamedTuple):
    """Rows ``start`` to ``stop`` of a table, ``stride`` apart, with each row's factor at ``origin + row * step``."""

    start: int
    stop: int
    stride: int
    origin: int
    step: int


@compiled
def _panel(sums: Any, row: int, width: int, table: Any, factors: Any, terms: Terms, across: int, adds: bool) -> None:
    stride, is_long = terms.stride, terms.stride > 8 * WIDTH
    for first in range(0, width, WIDTH):
        at = row * stride + first
        a = b = c = d = spread(0.0)
        if adds:
            a, b = load(sums, at, True), load(sums, at + stride, True)
            c, d = load(sums, at + 2 * stride, True), load(sums, at + 3 * stride, True)
        for term in range(terms.start, terms.stop):
            vector, factor = load(table, term * stride + first, True), terms.origin + term * terms.step
            if is_long:
                ahead = (term + _AHEAD) * stride + first - PREFETCH_BYTES // 8
                prefetch(table, ahead)
                prefetch(table, ahead + WIDTH // 2)
            a, b = a + vector * factors[factor], b + vector * factors[factor + across]
            c, d = c + vector * factors[factor + 2 * across], d + vector * factors[factor + 3 * across]
        store(sums, at, a, True)
        store(sums, at + stride, b, True)
        store(sums, at + 2 * stride, c, True)
        store(sums, at + 3 * stride, d, True)


@inlined
def sum_panel(
    sums: Dual, row: int, width: int, table: Dual, factors: Dual, terms: Terms, across: int, adds: bool, is_dual: bool
) -> None:
    """Set, or add to, ``width`` entries in `PANEL` rows of ``sums``. Each row's factors lie ``across`` further on."""
    _panel(sums.values, row, width, table.values, factors.values, terms, across, adds)
    if is_dual:
        _panel(sums.tangents, row, width, table.values, factors.tangents, terms, across, adds)
        _panel(sums.tangents, row, width, table.tangents, factors.values, terms, across, boolean(True))


@inlined
def add_terms(sums: Dual, at: int, first: int, table: Dual, factors: Dual, terms: Terms, is_dual: bool) -> Dual:
    """One vector of ``sums`` plus the terms' vectors from entry ``first``. There are fewer terms than `PANEL`."""
    value, tangent = load(sums.values, at, True), load(sums.tangents, at, True) if is_dual else spread(0.0)
    for term in range(terms.start, min(terms.stop, terms.start + PANEL - 1)):
        own, factor = term * terms.stride + first, terms.origin + term * terms.step
        vector = load(table.values, own, True)
        value = value + vector * factors.values[factor]
        if is_dual:
            tangent = tangent + vector * factors.tangents[factor]
            tangent = tangent + load(table.tangents, own, True) * factors.values[factor]
    return Dual(value, tangent)


@inlined
def put(table: Dual, at: int, vector: Dual, is_dual: bool) -> None:
    store(table.values, at, vector.values, True)
    if is_dual:
        store(table.tangents, at, vector.tangents, True)


@inlined
def dot(result: Dual, at: int, table: Dual, one: int, other: int, width: int, is_dual: bool) -> None:
    """Set an entry of ``result`` to the inner product of the rows that start at ``one`` and ``other``."""
    value = tangent = spread(0.0)
    for first in range(0, width, WIDTH):
        counts = count_from(first) < int32(width)
        left, right = load(table.values, one + first, counts), load(table.values, other + first, counts)
        value = value + left * right
        if is_dual:
            tangent = tangent + left * load(table.tangents, other + first, counts)
            tangent = tangent + right * load(table.tangents, one + first, counts)
    result.values[at] = fold_sum(value)
    if is_dual:
        result.tangents[at] = fold_sum(tangent)
