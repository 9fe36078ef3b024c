"""The three n-gram models that score a translation, each with one token for each of its words.

The first reads the words, and the second their classes. The third reads each word together with the source words
that are linked to it, and so carries source context across phrases (a bilingual language model; Niehues et al.).
"""

from typing import NamedTuple

import numpy as np

from structnlp.tasks.translation.extraction import Bitext
from structnlp.tasks.translation.kneser_ney import estimate
from structnlp.tasks.translation.ngrams import RESERVED, UNKNOWN, Ngrams
from structnlp.tasks.translation.ragged import Ragged, offsets
from structnlp.tasks.translation.trie import ROOT_KEY, find_rows, number_rows
from structnlp.tasks.translation.word_classes import cluster

NGRAM_FEATURES = ("language_model", "class_model", "pair_model")


class TokenModel(NamedTuple):
    ngrams: Ngrams
    keys: np.ndarray  # what makes the tokens: each word's class, or the trie of the pairs


class LanguageModels(NamedTuple):
    words: Ngrams
    classes: TokenModel
    pairs: TokenModel

    @property
    def ngrams(self) -> tuple[Ngrams, ...]:
        return self.words, self.classes.ngrams, self.pairs.ngrams

    @property
    def orders(self) -> np.ndarray:
        return np.array([model.order for model in self.ngrams])

    def tokens(self, phrases: Bitext) -> np.ndarray:
        """``[T, 3]``: each target word's token in each model."""
        words, classes = phrases.targets.items, np.append(self.classes.keys, UNKNOWN)
        pairs = find_rows(self.pairs.keys, _pairs(phrases))
        columns = words, classes[words.clip(max=len(classes) - 1)], np.where(pairs < 0, UNKNOWN, pairs + RESERVED)
        return np.stack(columns, axis=1, dtype=np.int32)


def class_model(sentences: Ragged, count: int, order: int) -> TokenModel:
    if not count or not order:
        return TokenModel(Ngrams.indifferent(), np.zeros(0, np.int32))
    classes = cluster(sentences, count)
    return TokenModel(estimate(Ragged(classes[sentences.items], sentences.starts), order), classes)


def pair_model(bitext: Bitext, order: int) -> TokenModel:
    if not order:
        return TokenModel(Ngrams.indifferent(), np.array([ROOT_KEY]))
    keys, nodes = number_rows(_pairs(bitext))
    return TokenModel(estimate(Ragged(nodes + RESERVED, bitext.targets.starts), order), keys)


def _pairs(bitext: Bitext) -> Ragged:
    """A row for each target word: the word, and then its source words."""
    source_places, target_places = bitext.linked_places()
    rows = np.append(np.arange(len(bitext.targets.items)), target_places)
    words = np.append(bitext.targets.items, bitext.sources.items[source_places])
    return Ragged(words[np.argsort(rows, kind="stable")], offsets(np.bincount(rows)))
