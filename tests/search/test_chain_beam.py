"""Beam search over chains, against Viterbi, greedy decoding and a beam kept in Python lists."""

import math

import numpy
import pytest
import torch

import structnlp as sn
from structnlp.search import chain_beam_search

every_backend = pytest.mark.parametrize("backend", ["torch", "numba", "triton"])


def scores_for(lengths, tags, by_position=False, step=1e-6):
    """Emissions, transitions, start and end, with forbidden moves and NaN in the padding. A large step makes ties."""
    torch.manual_seed(0)
    batch, words = len(lengths), max(lengths)
    shapes = (batch, words, tags), (batch, words - 1, tags, tags) if by_position else (tags, tags), (tags,), (tags,)
    scores = [(torch.randn(shape, dtype=torch.float64) / step).round() * step for shape in shapes]
    scores[1][torch.rand(shapes[1]) < 0.2] = -math.inf
    scores[0][torch.arange(words) >= torch.tensor(lengths)[:, None]] = math.nan
    return scores


def chain_of(scores, lengths, backend="numba", device="cpu"):
    emissions, transitions, start, end = (each.to(device) for each in scores)
    return sn.LinearChain(emissions, transitions, lengths, start=start, end=end, backend=backend)


def listed_beam(scores, sentence, length, width, merge):
    emissions, transitions, start, end = (each.tolist() for each in scores)
    beam = [(0.0, [])]
    for word in range(length):
        moves = transitions[sentence][word - 1] if scores[1].dim() == 4 else transitions
        own = [score + end[tag] * (word == length - 1) for tag, score in enumerate(emissions[sentence][word])]
        beam = [
            (total + (moves[tags[-1]] if tags else start)[tag] + own[tag], [*tags, tag])
            for total, tags in beam
            for tag in range(len(own))
        ]
        if merge and beam:
            beam = [max(beam[tag :: len(own)], key=lambda each: each[0]) for tag in range(len(own))]
        beam = sorted((each for each in beam if each[0] > -math.inf), key=lambda each: -each[0])[:width]
    return beam + [(-math.inf, [])] * (width - len(beam))


@every_backend
@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize(
    ("tags", "width", "by_position", "step"), [(3, 4, True, 1), (70, 9, False, 0.5), (4, 1, False, 1e-6)]
)
def test_it_keeps_the_same_beam_as_python_lists(backend, device, merge, tags, width, by_position, step):
    lengths = [4, 0, 1]
    scores = scores_for(lengths, tags, by_position, step)
    beam = chain_beam_search(chain_of(scores, lengths, backend, device), width, merge=merge)
    for sentence, length in enumerate(lengths):
        totals, sequences = zip(*listed_beam(scores, sentence, length, width, merge), strict=True)
        assert beam.scores[:, sentence].tolist() == list(totals)
        assert beam.sequences[:, sentence].tolist() == [each + [-1] * (4 - len(each)) for each in sequences]


@every_backend
def test_a_full_merged_beam_is_viterbi(backend, device):
    scores, lengths = [each.float() for each in scores_for([9, 5], 4)], [9, 5]
    beam, exact = chain_beam_search(chain_of(scores, lengths, backend, device), 4), chain_of(scores, lengths, "torch")
    assert torch.equal(beam.sequences[0].cpu(), exact.argmax)
    torch.testing.assert_close(beam.scores[0].cpu(), exact.max)


@pytest.mark.parametrize("merge", [True, False])
def test_width_one_is_greedy(merge):
    emissions, transitions, *_ = scores_for([30] * 4, 6)
    greedy = [emissions[:, 0].argmax(1)]
    for word in range(1, 30):
        greedy.append((transitions[greedy[-1]] + emissions[:, word]).argmax(1))
    beam = chain_beam_search(sn.LinearChain(emissions, transitions), 1, merge=merge)
    assert torch.equal(beam.sequences[0], torch.stack(greedy, 1))


@every_backend
def test_nan_and_dead_ends_spoil_only_their_own_sentence(backend, device):
    emissions = torch.zeros(3, 3, 2, device=device)
    emissions[0, 1, 1], emissions[1, 1] = math.nan, -math.inf
    beam = chain_beam_search(sn.LinearChain(emissions, torch.zeros(2, 2, device=device), backend=backend), 2)
    torch.testing.assert_close(beam.scores.cpu(), torch.tensor([[math.nan, -math.inf, 0]] * 2), equal_nan=True)
    assert beam.sequences[0].tolist() == [[-1] * 3, [-1] * 3, [0] * 3]


@every_backend
@pytest.mark.parametrize(("batch", "words"), [(0, 3), (2, 0)])
def test_no_sentences_and_no_words(backend, device, batch, words):
    chain = sn.LinearChain(
        torch.zeros(batch, words, 2, device=device), torch.zeros(2, 2, device=device), backend=backend
    )
    beam = chain_beam_search(chain, 2)
    assert beam.scores.tolist() == [[0] * batch, [-math.inf] * batch]
    assert beam.sequences.shape == (2, batch, words)


@pytest.mark.parametrize("compiles", [False, True])
def test_the_gradient_marks_the_tags_found(compiles):
    def search(emissions):
        return chain_beam_search(sn.LinearChain(emissions, torch.eye(3)), 4)

    emissions = torch.randn(2, 5, 3, requires_grad=True)
    beam = (torch.compile(search, fullgraph=True, backend="aot_eager") if compiles else search)(emissions)
    beam.scores[1].sum().backward()
    assert torch.equal(emissions.grad, torch.eye(3)[beam.sequences[1]])


def test_wrong_arguments_are_named():
    chain = sn.LinearChain(torch.zeros(1, 2, 2), torch.zeros(2, 2))
    with pytest.raises(ValueError, match="width is 0"):
        chain_beam_search(chain, 0)
    with pytest.raises(ValueError, match="expected a LinearChain"):
        chain_beam_search(torch.zeros(1, 2, 2), 1)
    with pytest.raises(ValueError, match="GiB"):
        chain_beam_search(chain, 10**13)


def test_a_width_may_be_a_numpy_integer():
    chain = chain_of(scores_for([3, 2], 4), [3, 2])
    torch.testing.assert_close(chain_beam_search(chain, numpy.int64(2)), chain_beam_search(chain, 2))
