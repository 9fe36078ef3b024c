"""Form batches by what their charts cost, not by their number of sentences."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise


class BatchPlan:
    """Batches of sentence indices, each with ``size * cost(longest sentence) <= budget``.

    Sentences of like length share a batch, and one that is over the budget by itself goes alone. Batch sizes depend
    on the lengths only, so every epoch has ``len(plan)`` batches, which Lightning reads just once.

    Args:
        lengths: each sentence's number of words.
        cost: the cost of one sentence padded to a length, such as ``lambda n: n**2``; it must not fall as n grows.
        budget: the most that a batch may cost.
        padding: the most of that cost that may go on padding.
        seed: with the epoch's number, fixes the shuffling; every process then makes the same plan.
        multiple_of: batches are split until their number is a multiple of this, for equal shares among processes.

    >>> BatchPlan([3, 50, 4, 3], cost=lambda n: n**2, budget=100).in_order()
    [[0, 3, 2], [1]]
    """

    def __init__(
        self,
        lengths: Sequence[int],
        cost: Callable[[int], float],
        budget: float,
        *,
        padding: float = math.inf,
        seed: int = 0,
        multiple_of: int = 1,
    ) -> None:
        self._lengths = list(lengths)
        self._seed = seed
        sizes = _sizes_within_budget(self._lengths, cost, budget, padding)
        self._bounds = list(pairwise(accumulate(_split_to_multiple(sizes, multiple_of), initial=0)))

    def __len__(self) -> int:
        return len(self._bounds)

    def in_order(self) -> list[list[int]]:
        """The batches from the shortest sentences to the longest, for evaluation and prediction."""
        return self._cut(range(len(self._lengths)))

    def shuffled(self, epoch: int) -> list[list[int]]:
        """An epoch's batches: sentences of equal length change places, and so do the batches."""
        generator = random.Random(f"{self._seed} {epoch}")
        batches = self._cut(generator.sample(range(len(self._lengths)), len(self._lengths)))
        generator.shuffle(batches)
        return batches

    def _cut(self, indices: Sequence[int]) -> list[list[int]]:
        by_length = sorted(indices, key=self._lengths.__getitem__)
        return [by_length[start:end] for start, end in self._bounds]


def _sizes_within_budget(lengths: list[int], cost: Callable[[int], float], budget: float, padding: float) -> list[int]:
    sizes, used = list[int](), 0.0  # what the last batch's sentences cost unpadded
    for length, count in sorted(Counter(lengths).items()):
        each = cost(length)
        for _ in range(count):
            if sizes and (sizes[-1] + 1) * each <= budget and sizes[-1] * each - used <= padding:
                sizes[-1] += 1
                used += each
            else:
                sizes.append(1)
                used = each
    return sizes


def _split_to_multiple(sizes: list[int], multiple: int) -> list[int]:
    """Halve the largest batches. If all are down to one sentence, pair the shortest instead: none is left out."""
    sentences = sum(sizes)
    if 0 < sentences < multiple:
        raise ValueError(f"{sentences} sentences cannot be shared among {multiple} processes")
    missing = -len(sizes) % multiple
    if len(sizes) + missing > sentences:
        count = sentences - sentences % multiple
        return [2] * (sentences - count) + [1] * (2 * count - sentences)
    sizes = list(sizes)
    for _ in range(missing):
        largest = sizes.index(max(sizes))
        sizes[largest : largest + 1] = [(sizes[largest] + 1) // 2, sizes[largest] // 2]
    return sizes
