"""The pairs of words that meet in a parallel corpus, numbered as the entries of a ragged table."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from structnlp.nn.features.key_table import KeyTable

NULL, UNKNOWN = 0, 1  # in both vocabularies; NULL also pads


class Block(NamedTuple):
    """A batch of pairs of sentences, as padded rows of word numbers."""

    words: np.ndarray  # [B, N]
    partners: np.ndarray  # [B, M]

    @classmethod
    def of(cls, pairs: Sequence[np.ndarray]) -> Self:
        """From arrays ``[length of the longer side, 2]``."""
        lengths = np.fromiter(map(len, pairs), np.int64)
        padded = np.full((len(pairs), max(lengths.max(), 1), 2), NULL, np.int32)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(pairs)
        return cls(*(side[:, : max(side.any(0).sum(), 1)] for side in padded.transpose(2, 0, 1)))

    def turned(self) -> "Block":
        return Block(self.partners, self.words)


class PairTable:
    """An entry is a word and the partner that generates it. Entries are sorted by partner.

    Each partner's first entry is for UNKNOWN, and stands for all the words that it never met.
    """

    def __init__(self, keys: np.ndarray, word_count: int) -> None:
        self.keys, self.word_count = keys, word_count
        self.partners, self.words = np.divmod(keys, word_count)
        self.firsts = np.flatnonzero(self.words == UNKNOWN)

    @classmethod
    def of(cls, meetings: sparse.sparray) -> Self:
        """``meetings[partner, word]`` is not zero where the two share a pair of sentences."""
        (partner_count, word_count), (partners, words) = meetings.shape, sparse.coo_array(meetings).coords
        met = partners.astype(np.int64) * word_count + words
        unmet = np.arange(partner_count) * word_count + UNKNOWN
        unlinked = np.flatnonzero(np.bincount(words))  # NULL, as partner 0, meets every word
        return cls(np.sort(np.concatenate([met, unmet, unlinked])), word_count)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many words each entry stands for."""
        sizes = np.ones(len(self.keys), np.float32)
        sizes[self.firsts] = self.word_count - np.diff(self.firsts, append=len(self.keys))
        return sizes

    @cached_property
    def _numbers(self) -> KeyTable:
        numbers = KeyTable(len(self.keys))
        numbers.add(self.keys.view(np.uint64))
        return numbers

    def entries(self, words: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """The entry of each word with its partner. The two arrays broadcast."""
        found = self._numbers.find((partners.astype(np.int64) * self.word_count + words).view(np.uint64))
        return np.where(found < 0, self.firsts[partners], found)

    def cells(self, block: Block) -> np.ndarray:
        """``[B, N, M + 1]``: the entry of each word with NULL, and then with each word of the other sentence."""
        return self.entries(block.words[:, :, None], np.pad(block.partners, ((0, 0), (1, 0)))[:, None])
