"""The batches of a run, as Lightning iterates over them."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from structnlp.data import BatchPlan


class Batch(list[Any]):
    """Examples. Where batches are fixed, ``number`` is the same whenever these examples come round."""

    number = 0


class Batches:
    """A plan's batches, shuffled for the epoch that ``epoch`` reports if it is given.

    With ``fixed``, only the order of the batches changes, and not which examples share one.
    """

    def __init__(
        self, examples: Sequence[Any], plan: BatchPlan, epoch: Callable[[], int] | None = None, *, fixed: bool = False
    ) -> None:
        self._examples, self._plan, self._epoch, self._fixed = examples, plan, epoch, fixed

    def __len__(self) -> int:
        return len(self._plan)

    def __iter__(self) -> Iterator[Batch]:
        # A generator reads the epoch at its first batch, by when Lightning has restored a resumed run's count.
        if self._epoch is None:
            yield from self.in_order()
        elif self._fixed:
            yield from random.Random(self._epoch()).sample(self.in_order(), len(self))
        else:
            yield from self._filled(self._plan.shuffled(self._epoch()))

    def in_order(self) -> list[Batch]:
        return list(self._filled(self._plan.in_order()))

    def _filled(self, plan: list[list[int]]) -> Iterator[Batch]:
        for number, indices in enumerate(plan):
            batch = Batch(map(self._examples.__getitem__, indices))
            batch.number = number
            yield batch
