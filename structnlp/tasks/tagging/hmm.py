"""The supervised bigram or trigram HMM tagger, which guesses at rare words by their spelling (Brants 2000)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn

from structnlp.data import Sentence, Vocabulary
from structnlp.errors import InputError
from structnlp.learners.expectation import look_up
from structnlp.nn.padding import length_mask, lengths_of, pieces
from structnlp.schemes import OUTSIDE, allows_transition
from structnlp.structures.trigram_chain import TrigramChain
from structnlp.tasks.model import Survey
from structnlp.tasks.setting_checks import above_zero, in_range
from structnlp.tasks.tagging import codec
from structnlp.tasks.tagging.candidate_tags import CandidateTags, form_names
from structnlp.tasks.tagging.metrics import TaggingCounts
from structnlp.tasks.tagging.tag_dictionary import TagMap, read_dictionary
from structnlp.tasks.tagging.tag_ngrams import TagNgrams, score_triples, trigram_keys
from structnlp.tasks.tagging.tagger import Tagger

_TABLES = ("words", "trigrams")
_BATCH_SCORES = 4_000_000


@dataclass(slots=True)
class Events:
    """A training sentence, as entries of the two tables."""

    words: np.ndarray
    trigrams: np.ndarray

    def __len__(self) -> int:
        return len(self.words)


class HMMTagger(Tagger):
    """Its weights are the ``counts`` of the ``keys`` seen: pairs of a form and a tag, and trigrams of tags.

    Tags hide nothing, so one iteration of `EMLearner` finds them.
    """

    is_linear = True
    padding_share = 1.0  # charts skip the padding

    def __init__(
        self,
        vocabularies: Mapping[str, Vocabulary],
        *,
        scheme: str | None,
        order: int,
        smoothing: float,
        candidates: int,
    ) -> None:
        super().__init__(vocabularies, scheme=scheme)
        if order not in (2, 3):
            raise ValueError(f"model.order is {order}; expected 2 for bigrams or 3 for trigrams")
        self.forms, self.tag_map = vocabularies["forms"], TagMap(vocabularies["tag_map"])
        self.order, self.smoothing = order, above_zero("smoothing", smoothing)
        self.slots = min(in_range("candidates", candidates, 2), len(self.tags))
        self.batch_words = _BATCH_SCORES // (len(self.tags) + self.slots**3) + 1
        self.keys, self.counts = nn.ParameterDict(), nn.ParameterDict()
        self._set_keys({name: torch.zeros(0, dtype=torch.int64) for name in _TABLES})

    @classmethod
    def survey(cls, sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
        settings = dict(settings)
        path, encoding = settings.pop("tag_map"), settings.pop("encoding")
        entries = Vocabulary(dict.fromkeys(read_dictionary(path, encoding) if path else ()))
        vocabularies, settings = super().survey(list(map(TagMap(entries, path), sentences)), settings)
        forms = Vocabulary.build(chain.from_iterable(form_names(each.words) for each in sentences))
        return vocabularies | {"forms": forms, "tag_map": entries}, settings

    def initialize(self, sentences: Sequence[Sentence], start: Self | None) -> None:
        if start:
            raise InputError("tagging/hmm is counted afresh and cannot start from init; train on both corpora instead")
        self._set_keys({name: torch.from_numpy(np.unique(keys)) for name, keys in self._keys_of(sentences)})

    def _keys_of(self, sentences: Sequence[Sentence]) -> Iterator[tuple[str, np.ndarray]]:
        tags = np.fromiter(chain.from_iterable(self.gold_tags(self.tag_map(each)) for each in sentences), np.int64)
        forms = np.array(self.forms.encode(chain.from_iterable(form_names(each.words) for each in sentences)))
        yield "words", forms * len(self.tags) + tags
        yield "trigrams", trigram_keys(tags, lengths_of(sentences), len(self.tags))

    def _set_keys(self, keys: Mapping[str, Tensor]) -> None:
        for name, own in keys.items():
            self.keys[name] = nn.Parameter(own, requires_grad=False)
            self.counts[name] = nn.Parameter(torch.ones(len(own)), requires_grad=False)
        vars(self).pop("_estimates", None)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *others: Any) -> None:
        # The training data set the shapes.
        self._set_keys({name: state_dict[f"{prefix}keys.{name}"].clone() for name in _TABLES})
        super()._load_from_state_dict(state_dict, prefix, *others)

    def prepare(self, sentences: Sequence[Sentence]) -> list[Events]:
        words, trigrams = (self.keys[name].numpy().searchsorted(keys) for name, keys in self._keys_of(sentences))
        lengths = lengths_of(sentences)
        return list(map(Events, pieces(words, lengths), pieces(trigrams, lengths + 1)))

    def pose(self, examples: Sequence[Any]) -> NoReturn:
        raise InputError("an HMM is trained by learner=em")

    def log_parameters(self) -> dict[str, Tensor]:
        """Relative frequencies. Smoothing comes in prediction."""
        contexts = {
            "words": self.keys["words"] % len(self.tags),
            "trigrams": self.keys["trigrams"] // (len(self.tags) + 1),
        }
        return {
            name: (self.counts[name] / torch.bincount(own, self.counts[name])[own]).log()
            for name, own in contexts.items()
        }

    def log_likelihood(self, examples: Sequence[Events], log_parameters: Mapping[str, Tensor]) -> Tensor:
        entries = {
            name: torch.from_numpy(np.concatenate([getattr(each, name) for each in examples])) for name in _TABLES
        }
        return torch.cat([look_up(log_parameters[name], own) for name, own in entries.items()])

    def maximize(self, counts: Mapping[str, Tensor]) -> bool:
        for name, own in counts.items():
            self.counts[name].copy_(own)
        vars(self).pop("_estimates", None)
        return True

    @cached_property
    def _estimates(self) -> tuple[CandidateTags, TagNgrams]:
        # A sentence's edge behaves as O does. With O among each word's candidates, some tagging is always valid.
        names = [*self.tags, OUTSIDE]
        allowed = np.ones((len(names), len(names)), bool)
        if self.scheme:
            allowed[:] = [[allows_transition(codec.LEARNT_SCHEME, first, then) for then in names] for first in names]
        always = self.tags.index(OUTSIDE) if self.scheme else None
        keys, counts = self.keys["trigrams"].numpy(), self.counts["trigrams"].numpy()
        return (
            CandidateTags(
                self.forms, len(self.tags), self.keys["words"].data, self.counts["words"].data, self.slots, always
            ),
            TagNgrams.estimate(keys, counts, allowed, self.order, self.smoothing),
        )

    def distribution(self, sentences: Sequence[Sentence]) -> TrigramChain:
        lexicon, ngrams = self._estimates
        lengths = torch.from_numpy(lengths_of(sentences))
        mask = length_mask(lengths, int(lengths.max()))
        tags, scores = lexicon([name for each in sentences for name in form_names(each.words)])
        slots = int((tags >= 0).sum(1).max())
        candidates, by_slot = torch.full((*mask.shape, slots), -1), torch.zeros(*mask.shape, slots)
        candidates[mask], by_slot[mask] = tags[:, :slots], scores[:, :slots]
        # Only a candidate's entry is read, and empty slots all write to a spare column.
        emissions = torch.zeros(*mask.shape, len(self.tags) + 1)
        emissions.scatter_(2, candidates % emissions.shape[2], by_slot)
        triples = torch.full((*candidates.shape, slots, slots), -torch.inf)
        score_triples(ngrams, candidates.numpy(), lengths.numpy(), triples.numpy())
        return TrigramChain(emissions[..., :-1], triples, candidates, lengths, validate_args=False)

    def compare(self, gold: Sentence, predicted: Sentence) -> TaggingCounts:
        return super().compare(self.tag_map(gold), predicted)
