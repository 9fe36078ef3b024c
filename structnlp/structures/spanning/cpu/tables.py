"""Lays out a thread's memory, and moves one sentence between a tensor and its tables."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from numba import float32, float64, int32, int64, njit

from structnlp.chart.backends.lanes import (
    WIDTH,
    cast,
    count_from,
    fold_max,
    gather,
    load,
    pointer,
    spread,
    store,
    where,
)

compiled = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Sentence(NamedTuple):
    """``size`` is the padded length with the root, and ``stride`` the length of a table's row."""

    number: int
    words: int
    size: int
    stride: int
    is_double: int


def row_length(size: int) -> int:
    """Whole vectors, and half a vector more to spread a column over all sets of the cache."""
    return -(-size // WIDTH) * WIDTH + WIDTH // 2


@compiled
def sentence_at(number: int, lengths: int, size: int, stride: int, is_double: int) -> Sentence:
    words = min(max(pointer(lengths, int64)[number], 0), size - 1) if lengths else size - 1
    return Sentence(number, words, size, stride, is_double)


@compiled
def floats(sentence: Sentence, room: int, row: int) -> Any:
    return pointer(room + 8 * row * sentence.stride, float64)


@compiled
def integers(sentence: Sentence, room: int, row: int) -> Any:
    return pointer(room + 8 * row * sentence.stride, int64)


@compiled
def read(sentence: Sentence, tensor: int, table: Any) -> bool:
    """Copy the arcs, with -inf for those that do not count. False if one is NaN or +inf."""
    size, worst = sentence.size, spread(0.0)
    for word in range(1, sentence.words + 1):
        for first in range(0, sentence.words + 1, WIDTH):
            heads, at = count_from(first), (sentence.number * size + first) * size + word
            is_inside = heads < int32(sentence.words + 1)
            if sentence.is_double:
                scores = gather(pointer(tensor, float64), at, size, is_inside)
            else:
                scores = cast(gather(pointer(tensor, float32), at, size, is_inside), float64)
            scores = where(is_inside, where(heads == int32(word), -inf, scores), -inf)
            worst = where(scores < inf, worst, 1.0)
            store(table, word * sentence.stride + first, scores, True)
    return fold_max(worst) == 0


@compiled
def _write_as(sentence: Sentence, table: Any, tensor: Any) -> None:
    size, words = sentence.size, sentence.words
    start = sentence.number * size * size
    for at in range(start, start + size * size):
        tensor[at] = 0
    for head in range(words + 1):
        for word in range(1, words + 1):
            tensor[start + head * size + word] = table[word * sentence.stride + head]


@compiled
def write(sentence: Sentence, table: Any, tensor: int) -> None:
    """The reverse of `read`, with 0 in the padding."""
    if sentence.is_double:
        _write_as(sentence, table, pointer(tensor, float64))
    else:
        _write_as(sentence, table, pointer(tensor, float32))


@compiled
def peak_of(sentence: Sentence, table: Any, word: int) -> float:
    peak = spread(-inf)
    for first in range(0, sentence.words + 1, WIDTH):
        scores = load(table, word * sentence.stride + first, True)
        peak = where(scores > peak, scores, peak)
    return fold_max(peak)
