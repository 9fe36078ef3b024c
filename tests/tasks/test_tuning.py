"""BLEU over k-best lists, and the search for weights."""

import random

import numpy as np
import pytest

from structnlp.tasks.translation.bleu import bleu, bleu_counts
from structnlp.tasks.translation.mert import Lists, climb, line_search, optimise
from structnlp.tasks.translation.ragged import Ragged
from structnlp.tasks.translation.tuning import merged


def texts(count, draw, least=0):
    return [draw.choices(range(3), k=draw.randint(least, 9)) for _ in range(count)]


def random_lists(seed, sentences=12, k=15):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    owners = np.repeat(np.arange(sentences), numbers.integers(1, k, sentences))
    counts = bleu_counts(Ragged.of(texts(len(owners), draw, 3)), Ragged.of(texts(sentences, draw, 3)).take(owners))
    features = numbers.normal(size=(len(owners), 4))
    features[:, 1] = numbers.integers(3, size=len(owners))  # as with counts, many lines are parallel
    return Lists(owners, features.astype(np.float32), counts)


def bleu_of_best(lists, scores, repeats=1):
    best = [
        first + own.argmax() for first, own in zip(lists.firsts, np.split(scores, lists.firsts[1:-1]), strict=False)
    ]
    return bleu((lists.counts[best].T * repeats).sum(axis=1))


@pytest.mark.parametrize("count", [1, 2, 30])
def test_bleu_equals_sacrebleu(count):
    metric, draw = pytest.importorskip("sacrebleu").BLEU(tokenize="none"), random.Random(count)
    for _ in range(40):
        sides = texts(count, draw), texts(count, draw)
        outputs, references = ([" ".join(map(str, words)) for words in side] for side in sides)
        expected, counts = metric.corpus_score(outputs, [references]), bleu_counts(*map(Ragged.of, sides)).sum(axis=0)
        assert counts.tolist() == [*expected.counts, *expected.totals, expected.ref_len]
        assert bleu(counts) == pytest.approx(expected.score)


@pytest.mark.parametrize("seed", range(6))
def test_the_line_search_is_no_worse_than_a_dense_grid(seed):
    lists, repeats = random_lists(seed), np.random.default_rng(seed).integers(3, size=12)
    scores, slopes = lists.features @ np.ones(4), lists.features[:, seed % 2]
    step, promised = line_search(scores, slopes, lists.firsts, lists.counts, repeats)
    on_grid = [bleu_of_best(lists, scores + each * slopes, repeats) for each in np.tan(np.linspace(-1.56, 1.56, 400))]
    assert bleu_of_best(lists, scores + step * slopes, repeats) == pytest.approx(promised)
    assert promised >= max(on_grid) > min(on_grid)


@pytest.mark.parametrize("seed", range(3))
def test_bleu_on_fixed_lists_never_falls(seed):
    lists, weights, free = random_lists(seed), np.array([1.0, 1, 1, 0]), np.array([True, True, True, False])
    values = [bleu_of_best(lists, lists.features @ weights)]
    for _ in range(4):
        weights = climb(lists, weights, free, np.random.default_rng(seed), np.ones(12, np.int64))
        values.append(bleu_of_best(lists, lists.features @ weights))
    assert values == sorted(values) and values[-1] > values[0] and weights[3] == 0


def test_the_feature_that_tells_good_translations_gets_the_weight():
    lists = random_lists(0, sentences=100)
    lists.features[:, 2] = bleu(lists.counts) / 10
    weights = optimise(lists, np.array([1.0, 1, -1, 1]), np.ones(4, bool), seed=0)
    assert weights[2] > 2 * abs(weights[[0, 1, 3]]).max()


def test_merging_keeps_each_candidate_of_each_sentence_once():
    old, new = random_lists(0), random_lists(1)
    both = merged(merged(old, new), old)
    rows = [sorted(np.column_stack(each).tolist()) for each in (old, new, both)]
    assert rows[2] == sorted(rows[0] + rows[1]) and (np.diff(both.sentences) >= 0).all()
