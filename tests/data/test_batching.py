import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structnlp.data import BatchPlan


def square(length):
    return length**2


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=4, max_size=60), st.integers(1, 3000), st.integers(1, 4))
def test_every_epoch_has_each_sentence_once_in_the_same_number_of_batches(lengths, budget, processes):
    plan = BatchPlan(lengths, square, budget, multiple_of=processes)
    assert len(plan) % processes == 0
    for batches in (plan.in_order(), plan.shuffled(0), plan.shuffled(1)):
        assert len(batches) == len(plan)
        assert all(batches)
        assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
        for batch in batches:
            cost = len(batch) * square(max(lengths[index] for index in batch))
            assert cost <= budget or len(batch) <= min(processes, 2)


def test_a_long_sentence_goes_alone():
    assert BatchPlan([5] * 10 + [1000], square, 250).in_order() == [list(range(10)), [10]]


def test_short_sentences_are_not_padded_to_a_long_one_beyond_the_allowance():
    lengths = [3, 3, 4, 100, 101]
    assert BatchPlan(lengths, float, 1000).in_order() == [[0, 1, 2, 3, 4]]
    assert BatchPlan(lengths, float, 1000, padding=2).in_order() == [[0, 1, 2], [3, 4]]
    assert BatchPlan(lengths, float, 1000, padding=0).in_order() == [[0, 1], [2], [3], [4]]


def test_shuffling_depends_on_seed_and_epoch_alone():
    def batches(seed, epoch):
        return BatchPlan([3, 4] * 30, square, 64, seed=seed).shuffled(epoch)

    assert batches(0, 1) == batches(0, 1) != batches(1, 1)
    assert set(map(frozenset, batches(0, 0))) != set(map(frozenset, batches(0, 1)))


def test_too_few_sentences():
    assert BatchPlan([], square, 10).shuffled(0) == []
    with pytest.raises(ValueError, match="1 sentences cannot be shared among 2 processes"):
        BatchPlan([3], square, 10, multiple_of=2)
