"""The batches of a run, as Lightning iterates over them."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from structnlp.data import BatchPlan


class Batch(list[Any]):
    """Examples. Where batches are fixed, ``number`` is the same whenever these examples come round."""

    number = 0

    @cached_property
    def words(self) -> int:
        return sum(map(len, self))


class Batches:
    """A plan's batches, in order or else shuffled for an epoch.

    ``position`` reports the epoch and how many of its batches are done. With ``fixed``, only the order of the batches
    changes, and not which examples share one.
    """

    def __init__(
        self,
        examples: Sequence[Any],
        plan: BatchPlan,
        position: Callable[[], tuple[int, int]] | None = None,
        *,
        fixed: bool = False,
    ) -> None:
        self._examples, self._plan, self._position, self._fixed = examples, plan, position, fixed

    def __len__(self) -> int:
        return len(self._plan)

    def __iter__(self) -> Iterator[Batch]:
        if self._position is None:
            yield from self.in_order()
            return
        # A generator asks at its first batch, by when Lightning has restored a resumed run's counts.
        epoch, done = self._position()
        if self._fixed:
            yield from random.Random(epoch).sample(self.in_order(), len(self))[done:]
        else:
            yield from self._filled(self._plan.shuffled(epoch)[done:])

    def release(self) -> None:
        """Let go of the examples. Lightning's reference cycles keep this object long after training."""
        self._examples = ()
        vars(self).pop("_in_order", None)

    def in_order(self) -> list[Batch]:
        return self._in_order

    @cached_property
    def _in_order(self) -> list[Batch]:
        return list(self._filled(self._plan.in_order()))

    def _filled(self, plan: list[list[int]]) -> Iterator[Batch]:
        for number, indices in enumerate(plan):
            batch = Batch(map(self._examples.__getitem__, indices))
            batch.number = number
            yield batch
