"""The elimination of `matrix_tree` for a *plain* sentence, in which every arc lies within `_RANGE` of its word's best.

Elimination only raises weights, so there they need no exponents, and every step is a sum of products that stays in
registers. This is Crout's order: a word's row and column are found at its turn, from those of the words that went
before it: first those outside its panel of a few words, for the whole panel at once, and then those inside.

Row k of ``entering`` holds the arcs into word k at its turn, over its pivot, and row k of ``leaving`` the arcs out of
it. The reverse pass overwrites them with the derivatives of log Z by the weights: ``entering`` as ``[dependent, head]``
and ``leaving`` as ``[head, dependent]``. With both at hand, no sum runs down a column.
"""

# mypy: disable-error-code="call-arg, var-annotated, operator"
# (mypy counts the typing context of an intrinsic among its arguments, and takes masks for numpy booleans.)
from __future__ import annotations

import math
from math import inf
from typing import Any, NamedTuple

from numba import float32, float64, int32

from structnlp.chart.backends.lanes import (
    WIDTH,
    cast,
    count_from,
    exp2_small,
    fold_max,
    fold_sum,
    load,
    maximum,
    minimum,
    nearest_integer,
    pointer,
    prefetch,
    scale,
    spread,
    store,
    where,
)
from structnlp.structures.spanning.cpu.products import PANEL, Dual, Terms, add_terms, dot, put, sum_panel
from structnlp.structures.spanning.cpu.tables import Sentence, compiled, copy, floats, inlined, load_wide, store_wide

_RANGE = 150.0  # a product of four weights or their inverses still fits in float64
_TO_BASE_2 = 1 / math.log(2)
_OWN_ROWS = 3 + 4 * PANEL


class Plain(NamedTuple):
    """``weights`` is ``[head, dependent]``. ``rows`` and ``columns`` hold the reverse pass's sums for a panel."""

    sentence: Sentence
    single_root: bool
    has_tangent: bool
    peaks: Any
    pivots: Dual
    rows: Dual
    columns: Dual
    weights: Dual
    entering: Dual
    leaving: Dual


def rows_needed(size: int) -> int:
    return _OWN_ROWS + 6 * size + PANEL  # the last panel may read past the last word


@inlined
def _dual_at(sentence: Sentence, room: int, row: int, rows: int) -> Dual:
    return Dual(floats(sentence, room, row), floats(sentence, room, row + rows))


@inlined
def plain_in(sentence: Sentence, room: int, single_root: bool, has_tangent: bool) -> Plain:
    size = sentence.size
    return Plain(
        sentence,
        single_root,
        has_tangent,
        floats(sentence, room, 0),
        _dual_at(sentence, room, 1, 1),
        _dual_at(sentence, room, 3, PANEL),
        _dual_at(sentence, room, 3 + 2 * PANEL, PANEL),
        _dual_at(sentence, room, _OWN_ROWS, 3 * size),
        _dual_at(sentence, room, _OWN_ROWS + size, 3 * size),
        _dual_at(sentence, room, _OWN_ROWS + 2 * size, 3 * size),
    )


@inlined
def _is_word(sentence: Sentence, first: int) -> Any:
    return (count_from(first) > int32(0)) & (count_from(first) < int32(sentence.words + 1))


@inlined
def _is_arc(sentence: Sentence, head: int, first: int) -> Any:
    return _is_word(sentence, first) & ((count_from(first) < int32(head)) | (count_from(first) > int32(head)))


@inlined
def _place(sentence: Sentence, head: int, first: int) -> int:
    return (sentence.number * sentence.size + head) * sentence.size + first


@inlined
def _in_pivot(state: Plain, word: int, first: int) -> Any:
    return (count_from(first) >= int32(state.single_root and word > 1)) & (count_from(first) < int32(word))


@inlined
def _weigh(state: Plain, address: int, direction: int, kind: Any) -> bool:
    """The exponentials are only as precise as the scores, which makes those of float32 scores four times cheaper."""
    sentence, weights, arcs = state.sentence, state.weights, pointer(address, kind)
    zeros = load(arcs, 0, False)  # a vector of the scores' own type
    for first in range(0, sentence.words + 1, WIDTH):
        highest, lowest = zeros - inf, zeros + inf
        for head in range(sentence.words + 1):
            is_arc, place = _is_arc(sentence, head, first), _place(sentence, head, first)
            prefetch(arcs, place)
            scores = load(arcs, place, is_arc)
            highest = maximum(highest, where(is_arc, scores, -inf))
            lowest = minimum(lowest, where(is_arc, where(scores < inf, scores, -inf), inf))
        if fold_max(where(highest - lowest < _RANGE, zeros, 1.0)):
            return False
        peaks = cast(highest, float64)
        store(state.peaks, first, where(_is_word(sentence, first), peaks, 0.0), True)
        for head in range(sentence.words + 1):
            is_arc, place, at = _is_arc(sentence, head, first), _place(sentence, head, first), head * sentence.stride
            power = (cast(load(arcs, place, is_arc), float64) - peaks) * _TO_BASE_2
            whole = nearest_integer(power)
            fraction = exp2_small(cast(power - whole, kind))
            weight = where(is_arc, scale(cast(fraction, float64), whole), 0.0)
            store(weights.values, at + first, weight, True)
            if direction:
                rates = cast(load(pointer(direction, kind), place, is_arc), float64)
                store(weights.tangents, at + first, weight * rates, True)
    return True


@compiled
def weigh_arcs(state: Plain, arcs: int, direction: int) -> bool:
    """Fill ``peaks`` and ``weights``. False if the sentence is not plain, as with an arc that is not finite."""
    if state.sentence.is_double:
        return _weigh(state, arcs, direction, float64)
    return _weigh(state, arcs, direction, float32)


@inlined
def _unfold(weights: Any, entering: Any, leaving: Any, words: int, stride: int) -> None:
    for word in range(words + 1):
        copy(weights, word, stride, entering, word * stride, word)
        for at in range(word * stride, word * stride + word, WIDTH):
            store(leaving, at, load(weights, at, True), True)


@inlined
def _take_turn(state: Plain, word: int, stop: int) -> float:
    """Add the paths through the words that went before it in its panel, and return the word's pivot."""
    entering, leaving, stride, is_dual = state.entering, state.leaving, state.sentence.stride, state.has_tangent
    terms, sums, tangents = Terms(word + 1, stop, stride, word, stride), spread(0.0), spread(0.0)
    for first in range(0, word, WIDTH):
        at, counts = word * stride + first, _in_pivot(state, word, first)
        row = add_terms(entering, at, first, entering, leaving, terms, is_dual)
        put(leaving, at, add_terms(leaving, at, first, leaving, entering, terms, is_dual), is_dual)
        put(entering, at, row, is_dual)
        sums, tangents = sums + where(counts, row.values, 0.0), tangents + where(counts, row.tangents, 0.0)
    pivot, tangent = fold_sum(sums), fold_sum(tangents)
    state.pivots.values[word], state.pivots.tangents[word] = pivot, tangent
    for at in range(word * stride, word * stride + word, WIDTH):
        shares = load(entering.values, at, True) * (1 / pivot)
        store(entering.values, at, shares, True)
        if is_dual:
            store(entering.tangents, at, (load(entering.tangents, at, True) - shares * tangent) * (1 / pivot), True)
    return pivot


@compiled
def eliminate(state: Plain) -> float:
    """Log Z of the weights, without their peaks."""
    entering, leaving, is_dual = state.entering, state.leaving, state.has_tangent
    words, stride = state.sentence.words, state.sentence.stride
    _unfold(state.weights.values, entering.values, leaving.values, words, stride)
    if is_dual:
        _unfold(state.weights.tangents, entering.tangents, leaving.tangents, words, stride)
    total, product = 0.0, 1.0
    for start in range(words - words % PANEL, -1, -PANEL):
        stop = min(start + PANEL, words + 1)
        if stop <= words:
            terms = Terms(stop, words + 1, stride, start, stride)
            sum_panel(entering, start, stop, entering, leaving, terms, 1, True, is_dual)
            sum_panel(leaving, start, stop, leaving, entering, terms, 1, True, is_dual)
        for word in range(stop - 1, max(start - 1, 0), -1):
            product *= _take_turn(state, word, stop)
            if not 1e-100 < product < 1e100:  # logarithms are slow, so few are taken
                total, product = total + math.log(product), 1.0
    return total + math.log(product)


@inlined
def _mirror(entering: Any, leaving: Any, word: int, stride: int) -> None:
    """Copy each table's row to the other's column."""
    for other in range(word):
        entering[other * stride + word] = leaving[word * stride + other]
        leaving[other * stride + word] = entering[word * stride + other]
    entering[word * stride + word] = leaving[word * stride + word] = 0


@inlined
def _restore(state: Plain, word: int, start: int) -> None:
    """Find the derivatives by a word's row and column, given the sums over the words before its panel's ``start``."""
    entering, leaving, stride, is_dual = state.entering, state.leaving, state.sentence.stride, state.has_tangent
    rows, columns, own, sums = state.rows, state.columns, word * stride, (word - start) * stride
    for other in range(start, word):
        dot(rows, sums + other, leaving, own, other * stride, start, is_dual)
        dot(columns, sums + other, entering, own, other * stride, start, is_dual)
    terms, children, tangents = Terms(start, word, stride, own, 1), spread(0.0), spread(0.0)
    for first in range(0, word, WIDTH):
        row = add_terms(rows, sums + first, first, entering, leaving, terms, is_dual)
        put(columns, sums + first, add_terms(columns, sums + first, first, leaving, entering, terms, is_dual), is_dual)
        put(rows, sums + first, row, is_dual)
        shares, remains = load(entering.values, own + first, True), count_from(first) < int32(word)
        children = children + where(remains, row.values * shares, 0.0)
        if is_dual:
            change = row.tangents * shares + row.values * load(entering.tangents, own + first, True)
            tangents = tangents + where(remains, change, 0.0)
    # The word has one head, however many paths cross it; the pivot makes up the difference.
    lack, lack_tangent, inverse = 1 - fold_sum(children), -fold_sum(tangents), 1 / state.pivots.values[word]
    for first in range(0, word, WIDTH):
        at, counts = own + first, _in_pivot(state, word, first)
        slopes = maximum(load(rows.values, sums + first, True) + where(counts, lack, 0.0), 0.0) * inverse
        store(entering.values, at, slopes, True)
        store(leaving.values, at, load(columns.values, sums + first, True), True)
        if is_dual:
            change = load(rows.tangents, sums + first, True) + where(counts, lack_tangent, 0.0)
            store(entering.tangents, at, (change - slopes * state.pivots.tangents[word]) * inverse, True)
            store(leaving.tangents, at, load(columns.tangents, sums + first, True), True)
    _mirror(entering.values, leaving.values, word, stride)
    if is_dual:
        _mirror(entering.tangents, leaving.tangents, word, stride)


@compiled
def reverse(state: Plain) -> None:
    entering, leaving, stride, is_dual = state.entering, state.leaving, state.sentence.stride, state.has_tangent
    for start in range(0, state.sentence.words + 1, PANEL):
        terms = Terms(0, start, stride, start * stride, 1)
        sum_panel(state.rows, 0, start, entering, leaving, terms, stride, False, is_dual)
        sum_panel(state.columns, 0, start, leaving, entering, terms, stride, False, is_dual)
        for word in range(start, min(start + PANEL, state.sentence.words + 1)):
            _restore(state, word, start)


@compiled
def collect(state: Plain, arcs: int, marginals: int, tangents: int) -> float:
    """Write whichever tensors have an address, and return the expected score of ``arcs`` below their peaks."""
    sentence, weights, slopes, expected = state.sentence, state.weights, state.leaving, spread(0.0)
    for head in range(sentence.size):
        for first in range(0, sentence.size, WIDTH):
            place, fits = _place(sentence, head, first), count_from(first) < int32(sentence.size)
            marginal = tangent = spread(0.0)
            if head <= sentence.words and first <= sentence.words:
                at, is_arc = head * sentence.stride + first, _is_arc(sentence, head, first)
                weight, slope = load(weights.values, at, True), load(slopes.values, at, is_arc)
                marginal = weight * slope
                if arcs:
                    scores = load_wide(arcs, place, is_arc, sentence.is_double) - load(state.peaks, first, True)
                    expected = expected + marginal * scores
                if tangents:
                    tangent = weight * load(slopes.tangents, at, is_arc) + load(weights.tangents, at, True) * slope
            if marginals:
                store_wide(marginals, place, marginal, fits, sentence.is_double)
            if tangents:
                store_wide(tangents, place, tangent, fits, sentence.is_double)
    return fold_sum(expected)
