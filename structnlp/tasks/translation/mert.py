"""Minimum error rate training (Och): the weights under which the best candidates of fixed lists have the most BLEU.

Along ``weights + step * direction`` each candidate's score is a line. The upper envelope of a sentence's lines gives
the steps at which its best candidate changes, so BLEU is known exactly along the whole direction.
"""

from typing import NamedTuple

import numpy as np

from structnlp.nn.jit import compiled, in_pieces
from structnlp.tasks.translation.bleu import bleu
from structnlp.tasks.translation.ragged import offsets

_RESAMPLES = 8
_SWEEPS = 2
_LEAST_SLOPE = 1e-4  # a smaller difference is rounding: the same features, added in another order
_MARGIN = 0.05  # how far to go past the last change, when the best interval has no end


class Lists(NamedTuple):
    """Candidate translations, at least one for each sentence."""

    sentences: np.ndarray  # [C], sorted
    features: np.ndarray  # [C, F]
    counts: np.ndarray  # [C, 9], for BLEU

    @property
    def firsts(self) -> np.ndarray:
        return offsets(np.bincount(self.sentences))


def optimise(lists: Lists, weights: np.ndarray, free: np.ndarray, seed: int) -> np.ndarray:
    """The mean of the weights found on several resamples of the sentences, which is steadier than any one of them."""
    count, found = lists.sentences[-1] + 1, np.empty((_RESAMPLES, len(weights)))
    lists = lists._replace(features=np.asfortranarray(lists.features))

    def work(own: slice) -> None:
        random = np.random.default_rng([seed, own.start])
        repeats = np.bincount(random.integers(count, size=count), minlength=count)
        found[own] = climb(lists, weights, free, random, repeats)

    in_pieces(work, _RESAMPLES, 1)
    return found.mean(axis=0)


def climb(
    lists: Lists, weights: np.ndarray, free: np.ndarray, random: np.random.Generator, repeats: np.ndarray
) -> np.ndarray:
    """Search along the axis of each ``free`` weight in turn. Each sentence counts ``repeats`` times."""
    weights, size, firsts = weights.copy(), abs(weights).sum(), lists.firsts
    scores = np.einsum("cf,f->c", lists.features, weights)
    for axis in np.concatenate([random.permutation(np.flatnonzero(free)) for _ in range(_SWEEPS)]):
        step, _ = line_search(scores, lists.features[:, axis], firsts, lists.counts, repeats)
        weights[axis] += step
        scores += step * lists.features[:, axis]
    return weights * size / (abs(weights).sum() or 1)


def line_search(
    scores: np.ndarray, slopes: np.ndarray, firsts: np.ndarray, counts: np.ndarray, repeats: np.ndarray
) -> tuple[float, float]:
    """The step that gives the most BLEU, which is 0 if none gains anything; and that BLEU."""
    steps, winners = np.empty(len(scores)), np.empty((len(scores), 2), np.int64)
    size = _envelopes(scores, np.ascontiguousarray(slopes), firsts, repeats, steps, winners)
    steps, (winners, times) = steps[:size], winners[:size].T
    changes, is_first = counts[winners] * times[:, None], steps == -np.inf
    changes[~is_first] -= changes[np.flatnonzero(~is_first) - 1]
    order = np.argsort(steps)
    lows, highs = steps[order], np.append(steps[order][1:], np.inf)
    is_interval = highs > lows + 1e-9
    lows, highs, values = lows[is_interval], highs[is_interval], bleu(changes[order].cumsum(axis=0)[is_interval])
    best = np.lexsort((np.maximum(lows, -highs), -values))[0]  # of equal ones, the nearest
    low, high = lows[best], highs[best]
    step = (
        0 if low < 0 < high else high - _MARGIN if best == 0 else low + _MARGIN if high == np.inf else (low + high) / 2
    )
    return float(step), float(values[best])


@compiled
def _envelopes(
    scores: np.ndarray,
    slopes: np.ndarray,
    firsts: np.ndarray,
    repeats: np.ndarray,
    steps: np.ndarray,
    winners: np.ndarray,
) -> int:
    """For each sentence from -inf on: the step where a candidate becomes the best, and that with the repeats."""
    size = 0
    for sentence in range(len(repeats)):
        if not repeats[sentence]:
            continue
        candidates, step, winner = range(firsts[sentence], firsts[sentence + 1]), -np.inf, firsts[sentence]
        for other in candidates:
            rise = slopes[other] - slopes[winner]
            if rise < -_LEAST_SLOPE or (rise <= _LEAST_SLOPE and scores[other] > scores[winner]):
                winner = other
        while step < np.inf:
            steps[size], winners[size, 0], winners[size, 1] = step, winner, repeats[sentence]
            size, passed, step, score, slope = size + 1, step, np.inf, scores[winner], slopes[winner]
            for other in candidates:
                rise = slopes[other] - slope
                if (rise > _LEAST_SLOPE) & (score - scores[other] < step * rise):
                    step, winner = (score - scores[other]) / rise, other
            step = max(step, passed)
    return size
