"""A parser that tags, prunes by first-order marginals, and finds the best derivation among what is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from structnlp.data import BatchPlan, Sentence, Vocabulary
from structnlp.learners.protocol import Problem
from structnlp.nn.features.hashed import table_size_for
from structnlp.nn.features.templates import attributes, expand, parse
from structnlp.nn.features.tokens import RESERVED, Attributes, attribute_values
from structnlp.schemes import Span
from structnlp.tasks.constituency.conventions import Conventions, as_typed, survey_conventions
from structnlp.tasks.constituency.loosening import LooseningParser
from structnlp.tasks.constituency.reading import FlatTree
from structnlp.tasks.constituency.spinal import layout, pruner
from structnlp.tasks.constituency.spinal.candidates import TooManyCandidatesError
from structnlp.tasks.constituency.spinal.derivation import Derivation, derive
from structnlp.tasks.constituency.spinal.inventory import HEAD, MODIFIER, SPINE, Inventory, vocabularies_of
from structnlp.tasks.constituency.spinal.jackknife import Jackknife
from structnlp.tasks.constituency.spinal.layout import Layout
from structnlp.tasks.constituency.spinal.pruner import Example, Pruner, chart_cost
from structnlp.tasks.constituency.spinal.reading import reader
from structnlp.tasks.constituency.spinal.scorer import Scorer
from structnlp.tasks.linear import UNKNOWN, joined_tokens, padded, pieces
from structnlp.tasks.model import Analysis, Stage, Survey
from structnlp.tasks.tagging.feature_chain import FeatureChain
from structnlp.tasks.tagging.word_features import WORDS, TemplateFeatures

_KINDS = {"tag": WORDS, **pruner.KINDS_OF_PART, **layout.KINDS_OF_PART}
_TAGGED, _PRUNED = ["tag", "coarse"], ["spine", "top"]  # the attributes that the tagger and the pruner predict
_TAGGER_EPOCHS, _PRUNER_EPOCHS, _COMMON_COUNT = 5, 3, 3
_LOOSENINGS = (1, 1e-1, 1e-3, 1e-6)


class SpinalParser(LooseningParser):
    """``alpha`` may be changed after loading."""

    is_linear = True
    max_words = 600
    batch_words = 3_000
    feature_dropout = 0.0  # a learner's to set
    lr_scale = 0.03

    def __init__(
        self,
        vocabularies: Mapping[str, Vocabulary],
        *,
        templates_json: Mapping[str, list[str]],
        table_size: int,
        alpha: float,
        siblings: bool,
        grandchildren: bool,
        margin: float,
        folds: int,
        lowercase: bool,
        **conventions: Any,
    ) -> None:
        super().__init__()
        self.conventions, self.inventory = Conventions(**conventions), Inventory(vocabularies)
        self.alpha, self.margin, self.lowercase = alpha, margin, lowercase
        templates = {name: [parse(text, kind) for text in templates_json[name]] for name, kind in _KINDS.items()}
        self.attributes = Attributes(vocabularies["values"], _spellings(templates_json, set(_KINDS) - {"tag"}))
        names = [*self.attributes.names, *_TAGGED, *_PRUNED]
        features = TemplateFeatures(
            vocabularies["values"], templates_json["tag"], len(self.inventory.tags), _COMMON_COUNT
        )
        self.tagger = FeatureChain(vocabularies, None, features)
        self.pruner = Pruner(self.inventory, templates, names, table_size // 2)
        without = ["sibling"] * (not siblings) + ["grandchild"] * (not grandchildren)
        self.scorer = Scorer(templates, names, table_size, without)
        self._taggers = Jackknife("tagger", self.tagger, folds, lambda own: self.tagger.prepare(self._plain(own)))
        self._pruners = Jackknife("pruner", self.pruner, folds, self._tagged_for_training)
        self._training: tuple[Sequence[Sentence], list[Example]] = ((), [])

    @classmethod
    def survey(cls, sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
        conventions, settings = survey_conventions(sentences, settings)
        if not 0 <= settings["alpha"] <= 1 or settings["margin"] < 0 or settings["folds"] < 2:
            found = ", ".join(f"model.{name} is {settings[name]}" for name in ("alpha", "margin", "folds"))
            raise ValueError(f"{found}; expected an alpha from 0 to 1, a margin of at least 0 and at least 2 folds")
        templates = {}
        for name, kind in _KINDS.items():
            columns = [] if name == "tag" else _TAGGED + _PRUNED * (name not in pruner.KINDS_OF_PART)
            templates[name] = expand(settings.pop(f"{name}_templates"), kind, columns, _TAGGED)
            if not templates[name]:
                raise ValueError(f"model.{name}_templates is empty")
        values = attribute_values(_as_read(sentences, settings["lowercase"]), _spellings(templates, _KINDS))
        vocabularies = vocabularies_of([_derivation(each, conventions) for each in sentences])
        size = table_size_for(settings["table_size"], sum(map(len, sentences)))
        found = {"templates_json": templates, "table_size": size}
        return vocabularies | {"values": Vocabulary(values, UNKNOWN)}, settings | found

    def initialize(self, sentences: Sequence[Sentence], start: Self | None) -> None:
        self.tagger.initialize(self._plain(sentences), start.tagger if start else None)
        if start:
            self.scorer.load_state_dict(self.scorer.state_dict() | start.scorer.state_dict(), strict=False)
            for name, old in start.pruner.state_dict().items():
                self.pruner.state_dict()[name][: len(old)] = old
        self.pruner.count_sites(np.concatenate(list(map(self.gold_adjunctions, sentences))))

    def stages(self) -> list[Stage]:
        return [*self._taggers.stages(_TAGGER_EPOCHS), *self._pruners.stages(_PRUNER_EPOCHS)]

    def gold_adjunctions(self, sentence: Sentence) -> np.ndarray:
        return self.inventory.encode(_derivation(sentence, self.conventions))

    def cost(self, length: int) -> float:
        return chart_cost(length)

    def prepare(self, sentences: Sequence[Sentence]) -> list[Example]:
        """Each sentence is tagged and pruned by models that have not seen it, and keeps its gold adjunctions."""
        examples = self._tagged_for_training(sentences)
        for model, part in self._pruners.held_out(examples):
            for indices in BatchPlan(list(map(len, part)), self.cost, self.batch_words).in_order():
                self._prune(model, [part[index] for index in indices], self.alpha, with_gold=True)
        return examples

    def pose(self, examples: Sequence[Example]) -> Problem:
        tokens = joined_tokens(examples, rooted=True)
        laid = Layout(tokens, [each.candidates for each in examples], self.inventory)
        trees, found = self.scorer(tokens, laid, self.feature_dropout), laid.adjunctions
        words = (tokens.lengths.cumsum() - tokens.lengths)[laid.sentences] + found[:, MODIFIER] - 1
        gold = np.concatenate([each.gold for each in examples])[words]
        rows = np.flatnonzero((found == gold).all(1))
        if self.margin:
            phrases, parents = self.inventory.phrases, self.inventory.triples[laid.relations, 0]
            is_misplaced = (found[:, HEAD] != gold[:, HEAD]) | (parents != parents[rows][words])
            costs = is_misplaced.astype(np.float32) + (phrases[found[:, SPINE]] != phrases[gold[:, SPINE]])
            trees = trees.with_scores(adjunctions=trees.scores["adjunctions"] + self.margin * laid.padded(costs, 0))
        return Problem(trees, padded(pieces(laid.places[rows] % laid.shape[1], tokens.lengths)))

    def attempts(self, longest: int) -> Iterator[float]:
        return iter(dict.fromkeys(self.alpha * factor for factor in _LOOSENINGS))

    def _analyse(self, sentences: Sequence[Sentence], attempt: float) -> Analysis:
        try:
            examples = self.pruned(sentences, attempt)
        except TooManyCandidatesError:
            if attempt == self.alpha:
                raise
            examples = self.pruned(sentences, self.alpha)
        tokens = joined_tokens(examples, rooted=True)
        laid = Layout(tokens, [each.candidates for each in examples], self.inventory)
        trees = self.scorer(tokens, laid)

        def flat(row: int, confidence: bool) -> Sentence:
            marginals, words = examples[row].tag_marginals, sentences[row].words
            label = self.inventory.spines[self._usual_root()][1:][-1:]
            tree = FlatTree(
                len(words), [Span(0, len(words) - 1, own) for own in label], [0.0] * len(label) if confidence else None
            )
            sure = marginals.max(1).clip(max=1).tolist() if confidence else None
            return Sentence(words, self.inventory.tags.decode(marginals.argmax(1)), confidence=sure, tree=tree)

        return Analysis(trees, reader(sentences, trees, laid, self.inventory, flat))

    def pruned(self, sentences: Sequence[Sentence], alpha: float) -> list[Example]:
        """A batch of new sentences, with their candidates."""
        examples = self._tagged(self.tagger, sentences)
        self._prune(self.pruner, examples, alpha, with_gold=False)
        return examples

    def _usual_root(self) -> int:
        inventory = self.inventory
        at_root = inventory.relations[inventory.sites[0, 0, 0], inventory.top]
        return int(np.where(at_root < 0, 0, self.pruner.site_counts.sum((1, 2)).numpy()[at_root]).argmax())

    def _plain(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        return _as_read(sentences, self.lowercase)

    @torch.no_grad()
    def _tagged(self, tagger: FeatureChain, sentences: Sequence[Sentence]) -> list[Example]:
        plain = self._plain(sentences)
        chain, (values, lengths) = tagger.distribution(plain), self.attributes(plain)
        marginals = chain.marginals[chain.mask].numpy()
        tags = marginals.argmax(1)
        predicted = np.column_stack([tags, self.inventory.coarse[tags], *[tags * 0] * len(_PRUNED)]) + len(RESERVED)
        values = np.column_stack([values, predicted.astype(np.int32)])
        return list(map(Example, pieces(values, lengths), pieces(marginals, lengths)))

    def _tagged_for_training(self, sentences: Sequence[Sentence]) -> list[Example]:
        if self._training[0] is not sentences:
            found: list[Any] = [None] * len(sentences)
            for tagger, part in self._taggers.held_out(range(len(sentences))):
                for batch in BatchPlan([len(sentences[at]) for at in part], tagger.cost, tagger.batch_words).in_order():
                    places = [part[index] for index in batch]
                    for at, example in zip(places, self._tagged(tagger, [sentences[at] for at in places]), strict=True):
                        found[at] = replace(example, gold=self.gold_adjunctions(sentences[at]))
            self._training = sentences, found
        return self._training[1]

    def _prune(self, model: Pruner, examples: Sequence[Example], alpha: float, with_gold: bool) -> None:
        for example, own in zip(examples, model.candidates(examples, alpha, with_gold), strict=True):
            example.candidates = own
            example.values[:, -len(_PRUNED) :] = np.column_stack([own.spines, self.inventory.top[own.spines]]) + len(
                RESERVED
            )


def _derivation(sentence: Sentence, conventions: Conventions) -> Derivation:
    return derive(conventions.learnt_tree(sentence), sentence.tags or [], conventions.head_rules)


def _as_read(sentences: Sequence[Sentence], lowercase: bool) -> list[Sentence]:
    typed = (as_typed(each.words) for each in sentences)
    return [
        Sentence(list(map(str.lower, words)) if lowercase else words, each.tags)
        for words, each in zip(typed, sentences, strict=True)
    ]


def _spellings(templates: Mapping[str, Sequence[str]], names: Any) -> list[str]:
    read = attributes([parse(text, kind) for name, kind in _KINDS.items() if name in names for text in templates[name]])
    return [name for name in read if name not in _TAGGED + _PRUNED]
