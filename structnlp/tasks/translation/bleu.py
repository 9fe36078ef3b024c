"""BLEU for many translations at once, from counts that add up over sentences."""

import numpy as np

from structnlp.nn.jit import compiled
from structnlp.tasks.translation.metrics import BLEU_ORDER
from structnlp.tasks.translation.ragged import Ragged


def bleu_counts(translations: Ragged, references: Ragged) -> np.ndarray:
    """A row for each pair: the clipped matches of each order, the n-grams of each, and the reference's length."""
    matches = np.zeros((translations.count, BLEU_ORDER), np.int32)
    _count_matches(*translations, *references, matches, np.empty(references.lengths.max(), np.int64))
    totals = (translations.lengths[:, None] - np.arange(BLEU_ORDER)).clip(min=0)
    return np.column_stack([matches, totals, references.lengths]).astype(np.int32)


def bleu(counts: np.ndarray) -> np.ndarray:
    """In percent, for each row of summed counts; equal to `BleuCounts.scores`."""
    matches, totals = counts[..., :BLEU_ORDER], counts[..., BLEU_ORDER:-1].clip(min=1)
    precisions = np.where(matches, matches, 0.5 ** np.cumsum(matches == 0, axis=-1)) / totals
    brevity = np.minimum(1 - counts[..., -1] / totals[..., 0], 0)
    return 100 * np.exp(brevity + np.log(precisions).mean(axis=-1)) * (counts[..., 0] > 0) * (counts[..., -2] > 0)


@compiled
def _count_matches(
    words: np.ndarray,
    starts: np.ndarray,
    references: np.ndarray,
    reference_starts: np.ndarray,
    matches: np.ndarray,
    used: np.ndarray,
) -> None:
    """Bit n of ``used[i]`` says that the reference's n + 1 words from i have been matched."""
    for row in range(len(matches)):
        first, length = reference_starts[row], reference_starts[row + 1] - reference_starts[row]
        for other in range(length):
            used[other] = 0
        for place in range(starts[row], starts[row + 1]):
            matched = 0
            for other in range(length):
                for order in range(min(BLEU_ORDER, starts[row + 1] - place, length - other)):
                    if words[place + order] != references[first + other + order]:
                        break
                    if not (matched | used[other]) >> order & 1:
                        matched, used[other] = matched | 1 << order, used[other] | 1 << order
                        matches[row, order] += 1
