"""The alignment error rate (Och and Ney 2003) and BLEU (Papineni et al. 2002)."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import add
from typing import Self

from structnlp.data import Sentence
from structnlp.tasks.matching import percent

BLEU_ORDER = 4


@dataclass(frozen=True)
class LinkCounts:
    """Counts that add up over sentences and processes. A sure link is also a possible one."""

    predicted: int = 0
    sure: int = 0
    predicted_sure: int = 0
    predicted_possible: int = 0

    @classmethod
    def compare(cls, gold: Sentence, predicted: Sentence) -> Self:
        if gold.links is None or predicted.links is None:
            raise ValueError("the alignment error rate needs links in both sentences")
        sure, found = set(gold.links), {*predicted.links, *(predicted.possible_links or ())}
        return cls(len(found), len(sure), len(found & sure), len(found & sure.union(gold.possible_links or ())))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))

    def scores(self) -> dict[str, float]:
        """``aer``, ``precision`` against the possible links and ``recall`` of the sure ones, in percent."""
        links = self.predicted + self.sure
        return {
            "aer": percent(links - self.predicted_sure - self.predicted_possible, links),
            "precision": percent(self.predicted_possible, self.predicted),
            "recall": percent(self.predicted_sure, self.sure),
        }


@dataclass(frozen=True)
class BleuCounts:
    """Counts that add up over sentences and processes. Words are compared as they stand, with one reference."""

    reference_words: int = 0
    matches: tuple[int, ...] = (0,) * BLEU_ORDER  # clipped, for n-grams of 1 word, 2 words, ...
    totals: tuple[int, ...] = (0,) * BLEU_ORDER

    @classmethod
    def compare(cls, gold: Sentence, predicted: Sentence) -> Self:
        if gold.target is None or predicted.target is None:
            raise ValueError("BLEU needs a target in both sentences")
        return cls.of_words(gold.target, predicted.target)

    @classmethod
    def of_words(cls, reference: Sequence[str], output: Sequence[str]) -> Self:
        orders = range(1, BLEU_ORDER + 1)
        matches = tuple((_ngrams(reference, order) & _ngrams(output, order)).total() for order in orders)
        return cls(len(reference), matches, tuple(max(len(output) - order + 1, 0) for order in orders))

    def __add__(self, other: Self) -> Self:
        matches, totals = map(add, self.matches, other.matches), map(add, self.totals, other.totals)
        return type(self)(self.reference_words + other.reference_words, tuple(matches), tuple(totals))

    def scores(self) -> dict[str, float]:
        """``bleu`` in percent. As in sacrebleu, orders with no match count 1/2 of one, then 1/4, and so on."""
        if not all(self.totals) or not any(self.matches):
            return {"bleu": 0.0}
        log_precisions, stand_in = 0.0, 1.0
        for matches, total in zip(self.matches, self.totals, strict=True):
            stand_in /= 1 if matches else 2
            log_precisions += math.log((matches or stand_in) / total)
        brevity = min(0.0, 1 - self.reference_words / self.totals[0])
        return {"bleu": 100 * math.exp(brevity + log_precisions / BLEU_ORDER)}


def _ngrams(words: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[start:] for start in range(order)), strict=False))
