"""The base of the generative models that ``learner=em`` and ``learner=direct`` train."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self

from structnlp.data import BatchPlan, Sentence
from structnlp.errors import InputError
from structnlp.learners.tabular import Tabular
from structnlp.tasks.model import Model


class TableModel(Tabular, Model):
    """An example from ``prepare`` has a length, and is a `Sentence` or holds one as ``sentence``."""

    is_linear = True
    is_supervised = False

    def initialize(self, sentences: Sequence[Sentence], start: Self | None) -> None:
        """The first start is from ``init``, if there is one."""
        self.start()
        super().initialize(sentences, start)
        self.phase.zero_()

    def collated(self, examples: Sequence[Any]) -> Iterator[Any]:
        """What ``prepare`` gave, in batches for `log_likelihood`, for a pass without a learner."""
        for batch in BatchPlan(list(map(len, examples)), self.cost, self.batch_words).in_order():
            yield self.collate([examples[index] for index in batch])

    def pose(self, examples: Sequence[Any]) -> NoReturn:
        raise InputError("a generative model is trained by learner=em or learner=direct")
