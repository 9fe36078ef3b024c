"""Merges each arc's labels in one pass. Torch's own reductions are slow along a short last axis."""

# mypy: disable-error-code="call-arg, var-annotated"
# (mypy counts the typing context of an intrinsic among its arguments.)
from __future__ import annotations

import math
from math import inf, nan
from typing import Any

from numba import float32, float64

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
    scale,
    store,
    where,
)
from structnlp.structures.spanning.cpu.tables import compiled

_TO_BASE_2, _NEGLIGIBLE = 1 / math.log(2), -2000.0


@compiled
def _merge_arc(scores: Any, start: int, labels: int, chances: Any, has_chances: bool) -> float:
    zeros = load(scores, start, False)  # a vector of the scores' own type
    peaks = zeros - inf
    for first in range(0, labels, WIDTH):
        is_label = count_from(first) < labels
        own = where(is_label, load(scores, start + first, is_label), -inf)
        peaks = maximum(peaks, where(own < inf, own, inf))
    peak = fold_max(peaks)
    if not has_chances:
        return peak if peak < inf else nan
    sums = zeros
    for first in range(0, labels, WIDTH):
        is_label = count_from(first) < labels
        power = maximum((load(scores, start + first, is_label) - peak) * _TO_BASE_2, _NEGLIGIBLE)
        whole = nearest_integer(power)
        weights = where(is_label, scale(exp2_small(power - whole), whole), 0.0)
        sums = sums + weights
        if labels > WIDTH:
            store(chances, start + first, weights, is_label)
    total = max(fold_sum(sums), 1)
    for first in range(0, labels, WIDTH):
        is_label = count_from(first) < labels
        store(
            chances,
            start + first,
            (load(chances, start + first, is_label) if labels > WIDTH else sums) * (1 / total),
            is_label,
        )
    return float64(peak) + math.log(total) if peak < inf else nan


@compiled
def merge_labels(
    job: int, room: int, scores: int, arcs: int, labels: int, is_double: int, merged: int, chances: int
) -> None:
    """A job is one head's ``arcs``. Without ``chances``, an arc gets its best label's score and not the logsumexp."""
    for arc in range(job * arcs, (job + 1) * arcs):
        if is_double:
            score = _merge_arc(pointer(scores, float64), arc * labels, labels, pointer(chances, float64), chances != 0)
        else:
            score = _merge_arc(pointer(scores, float32), arc * labels, labels, pointer(chances, float32), chances != 0)
        pointer(merged, float64)[arc] = score
