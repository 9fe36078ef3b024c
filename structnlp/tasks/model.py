"""What every model offers: prediction in input order, and evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import reduce
from operator import add
from typing import Any, ClassVar, Literal

import torch
from torch import nn

from structnlp.data import BatchPlan, Sentence, Vocabulary
from structnlp.learners.protocol import Problem

_WINDOW_WORDS = 20_000  # read ahead, so that sentences of like length can share a batch
_BATCH_WORDS = 2_000
_ANSWER_FIELDS = [field.name for field in fields(Sentence) if field.name != "source"]


class Model(nn.Module, ABC):
    """A trained model, as ``structnlp.load`` returns it. Prediction changes no state, so threads may share one.

    A subclass's constructor takes its vocabularies and then keyword arguments that JSON can hold.
    """

    gold: ClassVar[Literal["tags", "trees"]]  # what the reader must provide for training and evaluation
    max_words: ClassVar[int]  # the longest sentence accepted
    monitor: str  # the score that chooses among checkpoints

    @classmethod
    @abstractmethod
    def survey(cls, sentences: Sequence[Sentence]) -> tuple[dict[str, Vocabulary], dict[str, Any]]:
        """The vocabularies, and the constructor's other arguments that follow from the training sentences."""

    @staticmethod
    @abstractmethod
    def cost(length: int) -> float:
        """The work for one sentence padded to ``length`` words, chart included, in units of one word's encoding."""

    @abstractmethod
    def pose(self, sentences: Sequence[Sentence]) -> Problem:
        """Score the parts of annotated sentences, for a learner."""

    @abstractmethod
    def decode(self, sentences: Sequence[list[str]], confidence: bool) -> list[Sentence]:
        """Annotate one batch of sentences that are not empty."""

    @abstractmethod
    def compare(self, gold: Sentence, predicted: Sentence) -> Any:
        """Counts for one sentence, which add up with ``+``."""

    @abstractmethod
    def scores(self, counts: Any) -> dict[str, float]:
        """Named scores in percent."""

    def predict(self, sentences: Iterable[Sequence[str]], k: int = 1, confidence: bool = False) -> list[dict[str, Any]]:
        """One JSON-ready dict for each list of words, with one entry a word in each of its lists.

        A tagger gives ``words`` and ``tags``; a parser adds ``heads`` (words from 1, 0 for the root) and
        ``relations``. With ``confidence``, that key holds the marginal probability of each tag or head.
        ``k`` is the number of answers for a sentence, and must be 1.
        """
        if k != 1:
            raise ValueError(f"k is {k!r}; expected 1, the best answer")
        answers = self.annotate((self._checked(index, words) for index, words in enumerate(sentences)), confidence)
        return [
            {name: values for name in _ANSWER_FIELDS if (values := getattr(answer, name)) is not None}
            for answer in answers
        ]

    def annotate(self, sentences: Iterable[Sentence], confidence: bool = False) -> Iterator[Sentence]:
        """Stream the sentences back in their order, annotated from their words alone."""
        for window in _windows(sentences):
            yield from self._annotate_window(window, confidence)

    def count(self, sentences: Iterable[Sentence]) -> Any:
        """The summed counts of predictions against at least one annotated sentence."""
        pairs = (zip(window, self.annotate(window), strict=True) for window in _windows(sentences))
        return reduce(add, (self.compare(*pair) for window in pairs for pair in window))

    def evaluate(self, sentences: Iterable[Sentence]) -> dict[str, float]:
        """Scores in percent on annotated sentences."""
        return self.scores(self.count(sentences))

    def _checked(self, index: int, words: Sequence[str]) -> Sentence:
        if isinstance(words, str) or not isinstance(words, Iterable) or not all(isinstance(w, str) for w in words):
            raise ValueError(f"sentences[{index}] is {words!r:.60}; expected a list of words, such as ['Dogs', 'bark']")
        if len(words) > self.max_words:
            raise ValueError(f"sentences[{index}] has {len(words):,} words; the limit is {self.max_words:,}")
        return Sentence(list(words))

    def _annotate_window(self, window: list[Sentence], confidence: bool) -> list[Sentence]:
        answers = list(window)
        device = next(self.parameters()).device
        # Always in float32: half precision rounds differently in different batches, enough to change an answer.
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            for batch in BatchPlan([len(sentence) for sentence in window], self.cost, _BATCH_WORDS).in_order():
                # An empty sentence goes through as one blank word, whose answer is then cut off.
                decoded = self.decode([window[index].words or [""] for index in batch], confidence)
                for index, answer in zip(batch, decoded, strict=True):
                    answers[index] = replace(answer, source=window[index].source) if window[index] else _emptied(answer)
        return answers


def _emptied(answer: Sentence) -> Sentence:
    emptied: dict[str, Any] = {name: [] for name in _ANSWER_FIELDS if getattr(answer, name) is not None}
    return Sentence(**emptied)


def _windows(sentences: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    window, words = [], 0
    for sentence in sentences:
        window.append(sentence)
        words += len(sentence)
        if words >= _WINDOW_WORDS:
            yield window
            window, words = [], 0
    if window:
        yield window
