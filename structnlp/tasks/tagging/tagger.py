"""What all taggers share: their tags, and the way from a distribution to answers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from structnlp.data import Sentence, Vocabulary
from structnlp.learners.protocol import Problem
from structnlp.nn.padding import pad
from structnlp.structures.structure import Structure
from structnlp.tasks.model import Analysis, Model, Survey
from structnlp.tasks.tagging import codec
from structnlp.tasks.tagging.metrics import TaggingCounts


class Tagger(Model):
    """A subclass scores the ``tags`` in `distribution`. With a ``scheme``, they are spans in BIOES."""

    gold = "tags"
    max_words = 100_000

    def __init__(self, vocabularies: Mapping[str, Vocabulary], *, scheme: str | None) -> None:
        super().__init__()
        self.tags, self.scheme = vocabularies["tags"], scheme
        self.monitor = "f1" if scheme else "accuracy"

    @classmethod
    def survey(cls, sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
        tagged = [sentence.tags or [] for sentence in sentences]
        scheme = codec.corpus_scheme(tagged)
        return {"tags": Vocabulary(codec.learnt_inventory(tagged, scheme))}, {**settings, "scheme": scheme}

    def cost(self, length: int) -> float:
        return length

    @abstractmethod
    def distribution(self, sentences: Sequence[Sentence]) -> Structure:
        """The distribution over each sentence's tags, numbered as in ``tags``."""

    def gold_tags(self, sentence: Sentence) -> list[int]:
        return self.tags.encode(codec.to_learnt(sentence.tags or [], self.scheme))

    def pose(self, examples: Sequence[Any]) -> Problem:
        chain = self.distribution(examples)
        return Problem(chain, pad(list(map(self.gold_tags, examples)), -1, chain.device))

    def analyse(self, sentences: Sequence[Sentence]) -> Analysis:
        distribution = self.distribution(sentences)

        def read(structures: Tensor, confidence: bool) -> list[Sentence]:
            best = self.as_tags(structures)
            is_word, sizes = distribution.mask, [len(sentence.words) for sentence in sentences]
            tags = self._written[best[is_word].cpu().numpy()].tolist()
            spans = zip(sentences, accumulate(sizes, initial=0), accumulate(sizes), strict=False)
            answers = [
                Sentence(each.words, codec.in_context(tags[start:end], self.scheme)) for each, start, end in spans
            ]
            if confidence:
                rows = self._confidence(self.tag_marginals(distribution), best).tolist()
                for answer, row in zip(answers, rows, strict=True):
                    answer.confidence = row[: len(answer)]
            return answers

        return Analysis(distribution, read, self.labels)

    @property
    def labels(self) -> Sequence[str]:
        """The last axis of the distribution's marginals."""
        return self.tags.items

    def as_tags(self, structures: Tensor) -> Tensor:
        return structures

    def tag_marginals(self, distribution: Structure) -> Tensor:
        return distribution.marginals

    def compare(self, gold: Sentence, predicted: Sentence) -> TaggingCounts:
        return TaggingCounts.compare(gold, predicted, spans=self.scheme is not None)

    def scores(self, counts: TaggingCounts) -> dict[str, float]:
        return counts.scores(spans=self.scheme is not None)

    @cached_property
    def _written(self) -> np.ndarray:
        return np.array([codec.written_as(tag, self.scheme) for tag in self.tags], object)

    def _confidence(self, marginals: Tensor, best: Tensor) -> Tensor:
        """The probability of each tag as it is written, which several learnt tags may share."""
        groups = torch.tensor(Vocabulary.build(self._written).encode(self._written), device=best.device)
        return (marginals * (groups == groups[best][..., None])).sum(dim=-1).clamp(max=1)
