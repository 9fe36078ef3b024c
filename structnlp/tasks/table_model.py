"""The base of the generative models that ``learner=em`` and ``learner=direct`` train."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

from structnlp.data import Sentence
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

    def pose(self, examples: Sequence[Any]) -> NoReturn:
        raise InputError("a generative model is trained by learner=em or learner=direct")
