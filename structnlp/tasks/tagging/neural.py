"""A BiLSTM-CRF tagger (Lample et al. 2016)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from structnlp.data import Sentence, Vocabulary
from structnlp.learners.protocol import Problem
from structnlp.nn import CRF, Encoding, LSTMEncoder
from structnlp.nn.padding import length_mask, pad
from structnlp.structures.chain import LinearChain
from structnlp.tasks.lexicons import encoder_vocabularies
from structnlp.tasks.model import Model
from structnlp.tasks.tagging import codec
from structnlp.tasks.tagging.metrics import TaggingCounts


class NeuralTagger(Model):
    """Tags words by a linear chain over an encoder's states. With a ``scheme``, only valid spans are predicted."""

    gold = "tags"
    max_words = 100_000

    def __init__(self, vocabularies: Mapping[str, Vocabulary], *, encoder: Mapping[str, Any], scheme: str | None):
        super().__init__()
        self.tags, self.scheme = vocabularies["tags"], scheme
        self.monitor = "f1" if scheme else "accuracy"
        self.encoder = LSTMEncoder(vocabularies["words"], vocabularies["characters"], **encoder)
        self.emissions = nn.Linear(self.encoder.size, len(self.tags))
        self.crf = CRF(self.tags.items, codec.LEARNT_SCHEME if scheme else None)

    @classmethod
    def survey(cls, sentences: Sequence[Sentence]) -> tuple[dict[str, Vocabulary], dict[str, Any]]:
        tagged = [sentence.tags or [] for sentence in sentences]
        scheme = codec.corpus_scheme(tagged)
        vocabularies = encoder_vocabularies(sentences)
        vocabularies["tags"] = Vocabulary(codec.learnt_inventory([tag for tags in tagged for tag in tags], scheme))
        return vocabularies, {"scheme": scheme}

    @staticmethod
    def cost(length: int) -> float:
        return length

    def pose(self, sentences: Sequence[Sentence]) -> Problem:
        encoding = self.encoder([sentence.words for sentence in sentences])
        gold = [self.tags.encode(codec.to_learnt(sentence.tags or [], self.scheme)) for sentence in sentences]
        return Problem(self._chain(encoding), pad(gold, -1, encoding.states.device), encoding.loss)

    def decode(self, sentences: Sequence[list[str]], confidence: bool) -> list[Sentence]:
        chain = self._chain(self.encoder(sentences))
        best = chain.argmax
        tags = best.tolist()
        probabilities = self._confidence(chain.marginals, best).tolist() if confidence else None
        return [
            Sentence(
                words,
                codec.from_learnt(self.tags.decode(tags[row][: len(words)]), self.scheme),
                confidence=probabilities and probabilities[row][: len(words)],
            )
            for row, words in enumerate(sentences)
        ]

    def compare(self, gold: Sentence, predicted: Sentence) -> TaggingCounts:
        return TaggingCounts.compare(gold, predicted, spans=self.scheme is not None)

    def scores(self, counts: TaggingCounts) -> dict[str, float]:
        return counts.scores(spans=self.scheme is not None)

    def _chain(self, encoding: Encoding) -> LinearChain:
        states, lengths, _ = encoding
        return self.crf(self.emissions(states), length_mask(lengths, states.shape[1]))

    def _confidence(self, marginals: Tensor, best: Tensor) -> Tensor:
        """The probability of each tag as it is written, which several learnt tags may share."""
        written = [codec.written_as(tag, self.scheme) for tag in self.tags]
        groups = torch.tensor(Vocabulary.build(written).encode(written), device=best.device)
        return (marginals * (groups == groups[best][..., None])).sum(dim=-1).clamp(max=1)
