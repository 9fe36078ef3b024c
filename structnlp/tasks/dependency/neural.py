"""A biaffine parser (Dozat and Manning 2017) with a tree CRF over its arcs (Zhang, Li and Zhang 2020)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from structnlp.data import Sentence, Vocabulary
from structnlp.learners.protocol import Problem
from structnlp.nn import ArcScorer, LSTMEncoder, RelationScorer
from structnlp.nn.padding import pad
from structnlp.structures.dependency import DependencyTree
from structnlp.tasks.dependency.metrics import AttachmentCounts
from structnlp.tasks.lexicons import encoder_vocabularies
from structnlp.tasks.model import Model

_CHART_TERMS_PER_WORD = 10_000  # the chart, cubic in the length, is given as much room as the encoder at 100 words


class NeuralParser(Model):
    """Predicts a projective tree, then a relation for each of its arcs, and beside them a tag for each word."""

    gold = "trees"
    max_words = 2_000
    monitor = "las"

    def __init__(
        self,
        vocabularies: Mapping[str, Vocabulary],
        *,
        encoder: Mapping[str, Any],
        arc_size: int,
        relation_size: int,
        dropout: float,
        single_root: bool,
    ) -> None:
        super().__init__()
        self.tags, self.relations, self.single_root = vocabularies["tags"], vocabularies["relations"], single_root
        self.encoder = LSTMEncoder(vocabularies["words"], vocabularies["characters"], **encoder)
        self.tag_scorer = nn.Linear(self.encoder.size, len(self.tags))
        self.arc_scorer = ArcScorer(self.encoder.size, arc_size, dropout)
        self.relation_scorer = RelationScorer(self.encoder.size, relation_size, len(self.relations), dropout)

    @classmethod
    def survey(cls, sentences: Sequence[Sentence]) -> tuple[dict[str, Vocabulary], dict[str, Any]]:
        vocabularies = encoder_vocabularies(sentences)
        vocabularies["tags"] = Vocabulary.build(tag for sentence in sentences for tag in sentence.tags or [])
        vocabularies["relations"] = Vocabulary.build(
            relation for sentence in sentences for relation in sentence.relations or []
        )
        return vocabularies, {"single_root": all((sentence.heads or []).count(0) == 1 for sentence in sentences)}

    @staticmethod
    def cost(length: int) -> float:
        return length + length**3 / _CHART_TERMS_PER_WORD

    def pose(self, sentences: Sequence[Sentence]) -> Problem:
        states, lengths, encoder_loss = self.encoder([sentence.words for sentence in sentences])
        heads = pad([sentence.heads or [] for sentence in sentences], -1, states.device)
        tags = pad([self.tags.encode(sentence.tags or []) for sentence in sentences], -1, states.device)
        relations = pad([self.relations.encode(sentence.relations or []) for sentence in sentences], -1, states.device)
        label_loss = _word_loss(self.tag_scorer(states), tags) + _word_loss(
            self.relation_scorer(states, heads), relations
        )
        trees = DependencyTree(self.arc_scorer(states), lengths, single_root=self.single_root)
        return Problem(trees, projectivize(heads, lengths, self.single_root), encoder_loss + label_loss)

    def decode(self, sentences: Sequence[list[str]], confidence: bool) -> list[Sentence]:
        states, lengths, _ = self.encoder(sentences)
        trees = DependencyTree(self.arc_scorer(states), lengths, single_root=self.single_root)
        best = trees.argmax
        heads = best.tolist()
        tags = self.tag_scorer(states).argmax(dim=-1).tolist()
        relations = self.relation_scorer(states, best).argmax(dim=-1).tolist()
        probabilities = None
        if confidence:
            probabilities = trees.marginals[:, :, 1:].gather(1, best.clamp(min=0)[:, None])[:, 0].clamp(max=1).tolist()
        return [
            Sentence(
                words,
                self.tags.decode(tags[row][: len(words)]),
                heads[row][: len(words)],
                self.relations.decode(relations[row][: len(words)]),
                probabilities and probabilities[row][: len(words)],
            )
            for row, words in enumerate(sentences)
        ]

    def compare(self, gold: Sentence, predicted: Sentence) -> AttachmentCounts:
        return AttachmentCounts.compare(gold, predicted)

    def scores(self, counts: AttachmentCounts) -> dict[str, float]:
        return counts.scores()


def projectivize(heads: Tensor, lengths: Tensor, single_root: bool) -> Tensor:
    """The projective trees that share most arcs with ``heads[B,N]``; a projective tree comes back unchanged.

    A tree with crossing arcs is not among those that the partition function sums, so its loss would have no floor.
    """
    candidates = torch.arange(heads.shape[1] + 1, device=heads.device)
    is_gold = candidates[:, None] == functional.pad(heads, (1, 0), value=-1)[:, None]
    return DependencyTree(is_gold.float(), lengths, single_root=single_root).argmax


def _word_loss(scores: Tensor, gold: Tensor) -> Tensor:
    return functional.cross_entropy(scores.flatten(0, 1), gold.flatten(), ignore_index=-1, reduction="sum")
