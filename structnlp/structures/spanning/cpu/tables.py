"""Lays out a thread's memory, and moves one sentence between a tensor and its tables."""

# mypy: disable-error-code="call-arg, var-annotated"
# (mypy counts the typing context of an intrinsic among its arguments.)
from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from numba import float32, float64, int32, int64, njit

from structnlp.chart.backends.lanes import (
    WIDTH,
    cast,
    count_from,
    fold_max,
    load,
    pointer,
    spread,
    store,
    where,
)

# Only compiled code calls these functions, and leaving out their wrappers shortens the first run.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = njit(**_OPTIONS)
inlined = njit(**_OPTIONS, forceinline=True)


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


@inlined
def load_wide(tensor: int, at: int, mask: Any, is_double: int) -> Any:
    """A float64 vector from a tensor of either type."""
    if is_double:
        return load(pointer(tensor, float64), at, mask)
    return cast(load(pointer(tensor, float32), at, mask), float64)


@inlined
def store_wide(tensor: int, at: int, values: Any, mask: Any, is_double: int) -> None:
    if is_double:
        store(pointer(tensor, float64), at, values, mask)
    else:
        store(pointer(tensor, float32), at, cast(values, float32), mask)


@compiled
def _read_as(sentence: Sentence, tensor: Any, table: Any) -> None:
    start = sentence.number * sentence.size * sentence.size
    for word in range(1, sentence.words + 1):
        copy(tensor, start + word, sentence.size, table, word * sentence.stride, sentence.words + 1)


@compiled
def copy(source: Any, start: int, step: int, target: Any, first: int, count: int) -> None:
    """From a column to a row, one number at a time: on some processors a vector gather is several times slower."""
    place = 0
    while place + 1 < count:
        one, other = source[start + place * step], source[start + (place + 1) * step]
        target[first + place], target[first + place + 1] = one, other
        place += 2
    if place < count:
        target[first + place] = source[start + place * step]


@compiled
def read(sentence: Sentence, tensor: int, table: Any) -> bool:
    """Copy the arcs, with -inf for those that do not count. False if one is NaN or +inf."""
    if sentence.is_double:
        _read_as(sentence, pointer(tensor, float64), table)
    else:
        _read_as(sentence, pointer(tensor, float32), table)
    flaws = spread(0.0)
    for word in range(1, sentence.words + 1):
        for first in range(0, sentence.words + 1, WIDTH):
            at = word * sentence.stride + first
            scores = where(is_head(sentence, word, first), load(table, at, True), -inf)
            flaws = where(scores < inf, flaws, 1.0)
            store(table, at, scores, True)
    return fold_max(flaws) == 0


@compiled
def is_head(sentence: Sentence, word: int, first: int) -> Any:
    """Which positions of a vector could head the word."""
    heads = count_from(first)
    return (heads < int32(sentence.words + 1)) & (where(heads == int32(word), -1, heads) >= int32(0))


@compiled
def _write_as(sentence: Sentence, table: Any, tensor: Any) -> None:
    size, words = sentence.size, sentence.words
    start = sentence.number * size * size
    for at in range(start, start + size * size):
        tensor[at] = 0
    for head in range(words + 1):
        copy(table, sentence.stride + head, sentence.stride, tensor, start + head * size + 1, words)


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


@compiled
def admit(totals: Any, picks: Any, width: int, score: float, pick: int) -> None:
    """Insert a candidate that beats the last of a sorted beam, behind its equals."""
    slot = width - 1
    while slot > 0 and totals[slot - 1] < score:
        totals[slot], picks[slot] = totals[slot - 1], picks[slot - 1]
        slot -= 1
    totals[slot], picks[slot] = score, pick
