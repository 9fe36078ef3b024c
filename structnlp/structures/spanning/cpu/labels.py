"""Merges and ranks each arc's labels. Torch's own reductions and sorts are slow along a short last axis."""

# mypy: disable-error-code="call-arg, var-annotated"
# (mypy counts the typing context of an intrinsic among its arguments.)
from __future__ import annotations

import math
from math import inf, nan
from typing import Any

from numba import float32, float64, int64

from structnlp.chart.backends.lanes import (
    WIDTH,
    count_from,
    exp2_small,
    fold_max,
    fold_sum,
    load,
    maximum,
    nearest_integer,
    pointer,
    prefetch,
    scale,
    store,
    where,
)
from structnlp.structures.spanning.cpu.tables import admit, compiled, inlined

_TO_BASE_2, _NEGLIGIBLE = 1 / math.log(2), -2000.0


@inlined
def _read(table: Any, at: int, stop: int) -> Any:
    """A vector with -inf from entry ``stop`` on. Only the last of a row takes a mask, which slows a load."""
    if at + WIDTH <= stop:
        return load(table, at, True)
    is_label = count_from(0) < stop - at
    return where(is_label, load(table, at, is_label), -inf)


@inlined
def _write(table: Any, at: int, stop: int, values: Any) -> None:
    if at + WIDTH <= stop:
        store(table, at, values, True)
    else:
        store(table, at, values, count_from(0) < stop - at)


@compiled
def _merge_arc(scores: Any, start: int, labels: int, chances: Any, has_chances: bool) -> tuple[float, float]:
    """The arc's score, and with ``has_chances`` the entropy of its label."""
    zeros, stop = load(scores, start, False), start + labels  # a vector of the scores' own type
    peaks = zeros - inf
    for at in range(start, stop, WIDTH):
        prefetch(scores, at)
        own = _read(scores, at, stop)
        peaks = maximum(peaks, where(own < inf, own, inf))
    peak = fold_max(peaks)
    if not has_chances:
        return peak if peak < inf else nan, 0.0
    sums = powers = zeros
    for at in range(start, stop, WIDTH):
        prefetch(scores, at + labels)
        prefetch(chances, at)
        power = maximum((_read(scores, at, stop) - peak) * _TO_BASE_2, _NEGLIGIBLE)
        whole = nearest_integer(power)
        weights = scale(exp2_small(power - whole), whole)
        sums, powers = sums + weights, powers + weights * power
        if labels > WIDTH:
            _write(chances, at, stop, weights)
    total = max(fold_sum(sums), 1)
    for at in range(start, stop, WIDTH):
        _write(chances, at, stop, (_read(chances, at, stop) if labels > WIDTH else sums) * (1 / total))
    log_total = math.log(total)
    return float64(peak) + log_total if peak < inf else nan, log_total - fold_sum(powers) / (total * _TO_BASE_2)


@compiled
def merge_labels(
    job: int, room: int, scores: int, arcs: int, labels: int, is_double: int, merged: int, chances: int, entropies: int
) -> None:
    """A job is one head's ``arcs``. Without ``chances``, an arc gets its best label's score and not the logsumexp."""
    for arc in range(job * arcs, (job + 1) * arcs):
        if is_double:
            found = _merge_arc(pointer(scores, float64), arc * labels, labels, pointer(chances, float64), chances != 0)
        else:
            found = _merge_arc(pointer(scores, float32), arc * labels, labels, pointer(chances, float32), chances != 0)
        pointer(merged, float64)[arc] = found[0]
        if entropies:
            pointer(entropies, float64)[arc] = found[1]


@compiled
def rank_labels(
    sentence: int, room: int, arcs: int, size: int, labels: int, is_double: int, heads: int, trees: int, count: int,
    scores: int, ranked: int,
) -> None:  # fmt: skip
    """Most arcs of the k best trees are the first tree's too, and copy its ranking."""
    first, chosen = sentence * trees * size, pointer(heads, int64)
    for at in range(first, first + trees * size):
        word, head = at % size, chosen[at]
        best, picks = pointer(scores + 8 * at * count, float64), pointer(ranked + 8 * at * count, int64)
        is_copy, origin = at >= first + size and head == chosen[first + word], (first + word - at) * count
        for rank in range(count):
            best[rank], picks[rank] = (best[origin + rank], picks[origin + rank]) if is_copy else (-inf, 0)
        start = ((sentence * size + head) * size + word) * labels
        for label in range(0 if is_copy or head < 0 else labels):
            score = pointer(arcs, float64)[start + label] if is_double else pointer(arcs, float32)[start + label]
            if score > best[count - 1]:
                admit(best, picks, count, score, label)
