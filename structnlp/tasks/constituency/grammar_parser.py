"""What the parsers with a grammar share: rules and words read off a treebank, and a tree for every sentence."""

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn

from structnlp.data import Sentence, Tree, Vocabulary
from structnlp.errors import InputError
from structnlp.structures.sparse_pcfg import SparsePCFG
from structnlp.tasks.constituency.conventions import Conventions, survey_conventions
from structnlp.tasks.constituency.lexicon import Lexicon, TagScores, forms_of
from structnlp.tasks.constituency.parser import ConstituencyParser
from structnlp.tasks.constituency.reading import FlatTree, reader
from structnlp.tasks.constituency.rules import Grammar, Rules, derive
from structnlp.tasks.model import Analysis, Survey

_log = logging.getLogger(__name__)

_CHART_CELLS_PER_WORD = 60  # so that a batch's charts have a bounded size
_OPENS = "opens"

Attempt = Callable[[Tensor, list[int], Tensor], tuple[SparsePCFG, Rules]]
"""A way to parse, from the tags' scores, the lengths and each word's `Lexicon.chains`, all padded."""


@dataclass(slots=True)
class Derivation:
    """A training tree in numbers."""

    words: np.ndarray  # rows of the lexicon
    steps: np.ndarray  # [steps, 3]: left, right and rule, as in `Step`

    def __len__(self) -> int:
        return len(self.words)


class GrammarParser(ConstituencyParser):
    """Its weights are the counts of rules and of words, with a column for each substate, and `EMLearner` trains it.

    The vocabularies hold tuples, joined by tabs. ``flat_trees`` counts the sentences that have had no parse.
    """

    is_linear = True
    max_words = 600

    def __init__(self, vocabularies: Mapping[str, Vocabulary], conventions: Conventions) -> None:
        super().__init__()
        self.conventions, self._words, tags = conventions, vocabularies["words"], vocabularies["tags"]
        chains = {tuple(chain[:2]): tuple(chain[2:]) for chain in reversed(_split(vocabularies["chains"]))}
        self.rules = Rules(map(tuple, _split(vocabularies["rules"])), tags.items, chains)
        words = _split(self._words)
        forms = [(word, bool(opens)) for _, word, opens in words]
        self.lexicon = Lexicon(tags.encode(tag for tag, _, _ in words), forms, len(tags))
        self.rule_counts = nn.Parameter(torch.ones(len(self.rules.table), 1), requires_grad=False)
        self.word_counts = nn.Parameter(torch.ones(len(words), 1), requires_grad=False)
        self.flat_trees, self._flat_numbers = 0, count(1)
        self._estimates: dict[str, Any] = {}

    @classmethod
    @abstractmethod
    def annotated(cls, tree: Tree, tags: Sequence[str], conventions: Conventions, settings: Mapping[str, Any]) -> Tree:
        """The binary tree whose labels are the grammar's symbols."""

    @classmethod
    def survey(cls, sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
        conventions, settings = survey_conventions(sentences, settings)
        seen: dict[str, Counter[str]] = {name: Counter() for name in ("tags", "words", "rules", "chains")}
        for sentence in sentences:
            tags = sentence.tags or []
            steps = derive(cls.annotated(conventions.learnt_tree(sentence), tags, conventions, settings), tags)
            seen["tags"].update(tags)
            seen["words"].update(_word_entries(sentence))
            seen["rules"].update("\t".join(step.rule) for step in steps)
            seen["chains"].update("\t".join(step.rule + step.between) for step in steps if step.right < 0)
        return {name: Vocabulary.build(counts.elements()) for name, counts in seen.items()}, settings

    def initialize(self, sentences: Sequence[Sentence], start: Self | None) -> None:
        if start:
            raise InputError("a grammar is counted afresh and cannot start from init; train on both treebanks instead")

    def derivations(self, sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> list[Derivation]:
        examples = []
        for sentence in sentences:
            tags = sentence.tags or []
            tree = self.annotated(self.conventions.learnt_tree(sentence), tags, self.conventions, settings)
            steps = [(step.left, step.right, self.rules.numbers[step.rule]) for step in derive(tree, tags)]
            examples.append(Derivation(np.array(self._words.encode(_word_entries(sentence))), np.array(steps)))
        return examples

    def pose(self, examples: Sequence[Any]) -> NoReturn:
        raise InputError("a grammar is trained by learner=em")

    def cost(self, length: int) -> float:
        return length + length**2 / _CHART_CELLS_PER_WORD

    def set_weights(self, **weights: Tensor) -> None:
        for name, values in weights.items():
            getattr(self, name).data = values.to(getattr(self, name).dtype)
        self._estimates = {}

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *others: Any) -> None:
        own = {name: state_dict.get(prefix + name) for name, _ in self.named_parameters()}
        self.set_weights(**{name: torch.empty_like(values) for name, values in own.items() if values is not None})
        super()._load_from_state_dict(state_dict, prefix, *others)  # training changes the shapes

    def estimate(self, name: str, make: Callable[[], Any]) -> Any:
        """Something that follows from the weights, and is kept until they change."""
        if name not in self._estimates:
            self._estimates[name] = make()
        return self._estimates[name]

    @abstractmethod
    def attempts(self, longest: int) -> Iterator[Attempt]:
        """The ways to parse, the best first. Each gets the sentences for which the earlier ones found no tree."""

    def analyse(self, sentences: Sequence[Sentence]) -> Analysis:
        """By the first attempt that parses all of them, so that a sentence alone is analysed as it is answered."""
        for attempt in self.attempts(max(map(len, sentences))):
            analysis = self._analyse(sentences, attempt)
            if (analysis.distribution.argmax[:, 0, 0, 0] >= 0).all():
                break
        return analysis

    def _analyse(self, sentences: Sequence[Sentence], attempt: Attempt) -> Analysis:
        tag_scores = self.estimate("tags", lambda: TagScores(self.lexicon, self.word_counts))
        lengths = list(map(len, sentences))
        found = self.lexicon.chains(form for sentence in sentences for form in forms_of(sentence.words))
        chains, terminals = (
            nn.utils.rnn.pad_sequence(each.split(lengths), batch_first=True) for each in (found, tag_scores(found))
        )
        parses, rules = attempt(terminals, lengths, chains)
        return Analysis(parses, reader(sentences, parses, rules, terminals + tag_scores.prior.log()), rules.labels)

    def decode(self, sentences: Sequence[Sentence], k: int, confidence: bool) -> list[Sentence]:
        answers, waiting = dict[int, Sentence](), list(range(len(sentences)))
        for attempt in self.attempts(max(map(len, sentences))):
            found = self.answer(self._analyse([sentences[at] for at in waiting], attempt), k, confidence)
            answers.update(zip(waiting, found, strict=True))
            if not (waiting := [at for at in waiting if isinstance(answers[at].tree, FlatTree)]):
                break
        for at in waiting:
            answers[at] = self._reported(sentences[at], answers[at], k)
        return list(answers.values())

    def _reported(self, sentence: Sentence, flat: Sentence, k: int) -> Sentence:
        if any(sentence.words):  # not the stand-in for an empty sentence
            self.flat_trees = number = next(self._flat_numbers)
            _log.warning("%s", sentence.error(f"the grammar has no parse, so the tree is flat ({number:,} so far)"))
        assert flat.tree is not None
        answer = replace(flat, tree=Tree(len(flat), flat.tree.phrases, flat.tree.confidence), alternatives=None)
        return answer if k == 1 else replace(answer, alternatives=[replace(answer, probability=0.0)])


def by_grammar(grammar: Grammar) -> Attempt:
    return lambda terminals, lengths, chains: (grammar.parses(terminals, lengths), grammar.rules)


def _word_entries(sentence: Sentence) -> Iterator[str]:
    pairs = zip(sentence.tags or [], forms_of(sentence.words), strict=True)
    return (f"{tag}\t{word}\t{_OPENS * opens}" for tag, (word, opens) in pairs)


def _split(vocabulary: Vocabulary) -> list[list[str]]:
    return [item.split("\t") for item in vocabulary]
