"""A biaffine parser (Dozat and Manning 2017) with a tree CRF over its arcs (Zhang, Li and Zhang 2020)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from structnlp.data import Sentence, Vocabulary
from structnlp.learners.protocol import Problem
from structnlp.nn import ArcScorer, RelationScorer
from structnlp.nn.padding import pad
from structnlp.structures.dependency import DependencyTree
from structnlp.tasks.dependency.metrics import AttachmentCounts
from structnlp.tasks.encoders import NeuralModel, survey_encoder
from structnlp.tasks.model import Analysis, Survey

_CHART_TERMS_PER_WORD = 10_000  # the chart, cubic in the length, is given as much room as the encoder at 100 words


class NeuralParser(NeuralModel):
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
        self.set_encoder(vocabularies, encoder)
        self.tag_scorer = nn.Linear(self.encoder.size, len(self.tags))
        self.arc_scorer = ArcScorer(self.encoder.size, arc_size, dropout)
        self.relation_scorer = RelationScorer(self.encoder.size, relation_size, len(self.relations), dropout)

    @classmethod
    def survey(cls, sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
        vocabularies, settings = survey_encoder(sentences, settings)
        vocabularies["tags"] = Vocabulary.build(tag for sentence in sentences for tag in sentence.tags or [])
        vocabularies["relations"] = Vocabulary.build(
            relation for sentence in sentences for relation in sentence.relations or []
        )
        single_root = all((sentence.heads or []).count(0) == 1 for sentence in sentences)
        return vocabularies, {**settings, "single_root": single_root}

    def cost(self, length: int) -> float:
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

    def analyse(self, sentences: Sequence[Sentence]) -> Analysis:
        states, lengths, _ = self.encoder([sentence.words for sentence in sentences])
        trees = DependencyTree(self.arc_scorer(states), lengths, single_root=self.single_root)
        tags = self.tag_scorer(states).argmax(dim=-1).tolist()

        def read(best: Tensor, confidence: bool) -> list[Sentence]:
            heads = best.tolist()
            relations = self.relation_scorer(states, best).argmax(dim=-1).tolist()
            probabilities = None
            if confidence:
                chosen = trees.marginals[:, :, 1:].gather(1, best.clamp(min=0)[:, None])[:, 0]
                probabilities = chosen.clamp(max=1).tolist()
            return [
                Sentence(
                    sentence.words,
                    self.tags.decode(tags[row][: len(sentence)]),
                    heads[row][: len(sentence)],
                    self.relations.decode(relations[row][: len(sentence)]),
                    probabilities and probabilities[row][: len(sentence)],
                )
                for row, sentence in enumerate(sentences)
            ]

        return Analysis(trees, read)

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
