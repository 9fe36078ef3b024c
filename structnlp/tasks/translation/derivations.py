"""What a decoder finds."""

from typing import NamedTuple

import numpy as np

from structnlp.tasks.translation.options import Options, ngram_scores
from structnlp.tasks.translation.ragged import Ragged


class Derivations(NamedTuple):
    """For each sentence at least one, the best first."""

    firsts: np.ndarray  # [S + 1]: each sentence's first derivation
    scores: np.ndarray  # [C]
    features: np.ndarray  # [C, F]
    words: Ragged  # of the translation
    steps: Ragged  # in the translation's order: an option, its source start and end, and what else the decoder notes


def words_and_features(options: Options, lm: np.ndarray, steps: Ragged) -> tuple[Ragged, np.ndarray]:
    """Each derivation's words, and its SHARED_FEATURES. Each has at least one step."""
    chosen = steps.items[:, 0]
    places = Ragged(np.arange(len(options.tokens)), options.targets.starts).take(chosen)
    starts = places.starts[steps.starts]
    phrase_features = np.add.reduceat(options.features[chosen], steps.starts[:-1])
    ngram_features = ngram_scores(lm, Ragged(options.tokens[places.items], starts), whole=True)
    return Ragged(options.targets.items[places.items], starts), np.hstack([phrase_features, ngram_features])
