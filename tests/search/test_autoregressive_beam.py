"""Beam search over a recurrent model, against enumeration and greedy decoding."""

import itertools
import math

import pytest
import torch

from structnlp.search import beam_search

TOKENS, END, LENGTH = 3, 0, 4
START = torch.tensor([1, 2, 1])


@pytest.fixture
def model():
    """A step function whose scores depend on the whole prefix, and its first state."""
    torch.manual_seed(0)
    embeddings, recurrent, output = torch.randn(TOKENS, 5), torch.randn(5, 5), torch.randn(5, TOKENS)

    def step(tokens, state):
        hidden = (embeddings[tokens] + state["hidden"][0] @ recurrent).tanh()
        return (hidden @ output).log_softmax(1), {"hidden": (hidden,), "steps": state["steps"] + 1}

    return step, {"hidden": (torch.randn(len(START), 5),), "steps": 0}


def score_of(model, sequence):
    (step, state), tokens, total = model, START, 0
    for token in sequence:
        scores, state = step(tokens, state)
        tokens, total = torch.full_like(START, token), total + scores[:, token]
    return total


@pytest.mark.parametrize(("end", "penalty"), [(None, 0), (END, 0), (END, 1)])
def test_a_beam_with_room_for_all_equals_enumeration(model, end, penalty):
    full = itertools.product(range(TOKENS), repeat=LENGTH)
    every = sorted({each[: each.index(end) + 1] if end in each else each for each in full})
    scores, order = torch.stack([score_of(model, each) / len(each) ** penalty for each in every]).sort(0, True)
    padded = torch.tensor([[*each, *[-1] * (LENGTH - len(each))] for each in every])
    beam = beam_search(model[0], START, model[1], width=90, max_length=LENGTH, end=end, length_penalty=penalty)
    torch.testing.assert_close(beam.scores[: len(every)], scores)
    assert torch.equal(beam.sequences[: len(every)], padded[order])
    assert (beam.scores[len(every) :] == -math.inf).all() and (beam.sequences[len(every) :] == -1).all()


def test_width_one_is_greedy(model):
    (step, state), greedy = model, [START]
    for _ in range(8):
        scores, state = step(greedy[-1], state)
        greedy.append(scores.argmax(1))
    greedy = torch.stack(greedy[1:], 1)
    is_past_end = (greedy == END).cumsum(1) - (greedy == END).long() > 0
    beam = beam_search(step, START, model[1], width=1, max_length=8, end=END)
    assert torch.equal(beam.sequences[0], greedy.masked_fill(is_past_end, -1))


def test_a_sentence_does_not_depend_on_its_batch_or_on_stopping_early(model):
    step, state = model
    together = beam_search(step, START, state, width=2, max_length=12, end=END, stop_early=False)
    for row in range(len(START)):
        own = {"hidden": (state["hidden"][0][[row]],), "steps": 0}
        alone = beam_search(step, START[[row]], own, width=2, max_length=12, end=END)
        torch.testing.assert_close(tuple(alone), (together.scores[:, [row]], together.sequences[:, [row]]))


def test_an_ended_sequence_outlives_its_place_in_the_beam():
    tables = torch.tensor([[-2, -1, -9], [-9, -0.1, -0.2], [-5, -9, -9]])

    def step(tokens, position):
        return tables[position].expand(len(tokens), -1), position + 1

    beam = beam_search(step, START[:1], 0, width=2, max_length=3, end=END)
    assert beam.sequences[:, 0].tolist() == [[0, -1, -1], [1, 1, 0]]


def test_it_stops_once_all_have_ended_and_takes_any_state():
    calls = []

    def step(tokens, names):
        calls.append(names)
        return torch.tensor([0.0, -1 if len(calls) == 1 else -math.inf]).expand(len(tokens), -1), names

    def reorder(names, rows):
        return [names[row] for row in rows]

    beam_search(step, START[:2], ["a", "b"], width=2, max_length=50, end=END, reorder=reorder)
    assert calls == [["a", "b"], ["a", "a", "b", "b"]]


def test_scores_carry_gradients():
    logits = torch.tensor([0.0, 2.0, 1.0], requires_grad=True)
    beam = beam_search(
        lambda tokens, _: (logits.expand(len(tokens), -1), None), START[:1], width=2, max_length=3, end=END
    )
    beam.scores[0].sum().backward()
    assert logits.grad.tolist() == [0, 3, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 0}, "width is 0"),
        ({"max_length": 2.0}, "max_length is 2.0"),
        ({"end": 3}, "end is 3, expected a token from 0 to 2"),
        ({"start": START[:, None]}, r"start has shape \[3, 1\]"),
        ({"state": object()}, "pass reorder="),
        ({"step": lambda tokens, state: (torch.zeros(1, 3), state)}, r"step has shape \[1, 3\], expected \[3, V\]"),
    ],
)
def test_wrong_arguments_are_named(changes, message):
    usual = {"step": lambda tokens, state: (torch.zeros(len(tokens), 3), state), "start": START}
    with pytest.raises(ValueError, match=message):
        beam_search(**usual | {"width": 2, "max_length": 2} | changes)
