"""What a learner needs of a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor
from torch.distributions import Distribution

from structnlp.data import Sentence


class Problem(NamedTuple):
    """A batch of annotated sentences, scored by a model."""

    distribution: Distribution
    gold: Tensor  # structures that the distribution supports
    side_loss: Tensor  # for what the model predicts outside the structure, summed over the batch


class Learnable(Protocol):
    """A module that poses problems and scores its own predictions."""

    def pose(self, sentences: Sequence[Sentence]) -> Problem:
        """Score the parts of the sentences' structures."""

    def count(self, sentences: Sequence[Sentence]) -> Any:
        """Predict, and compare with the annotation. Counts of different batches add up with ``+``."""

    def scores(self, counts: Any) -> dict[str, float]:
        """Named scores in percent, higher being better."""
