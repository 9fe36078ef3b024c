"""Sizes beyond enumeration: around the widths of vectors and tiles, and very long chains."""

import math

import numpy
import pytest
import torch
from enumerators import Chains, Constituents, Dependencies, Parses, Paths, Segmentations, Valences
from shipped import BOTH

import structnlp as sn
from structnlp.testing.cases import Subject, gradients_of
from structnlp.testing.compiled import back_ends_used

AWKWARD = {
    "chain-17x130": (sn.LinearChain, Chains(130), 17),
    "chain-33x17": (sn.LinearChain, Chains(17), 33),
    **{f"chain-9x{tags}": (sn.LinearChain, Chains(tags), 9) for tags in (8, 9)},
    "chain-63x1": (sn.LinearChain, Chains(1), 63),
    "chain-65x33": (sn.LinearChain, Chains(33), 65),
    **{f"tree-{words}": (sn.DependencyTree, Dependencies(), words) for words in (17, 33, 63, 65)},
    "labelled-17x130": (sn.DependencyTree, Dependencies(130, single_root=False), 17),
    "labelled-33x1": (sn.DependencyTree, Dependencies(1, single_root=False), 33),
    "second_order-17": (sn.DependencyTree, Dependencies(second_order=BOTH), 17),
    "valence-33": (sn.ValenceTree, Valences(), 33),
    "semi_markov-33x17x17": (sn.SemiMarkov, Segmentations(17, 17), 33),
    "semi_markov-17x20x130": (sn.SemiMarkov, Segmentations(20, 130), 17),
    "semi_markov-33x17x8": (sn.SemiMarkov, Segmentations(17, 8), 33),
    "semi_markov-65x1x1": (sn.SemiMarkov, Segmentations(1, 1), 65),
    "constituency-65x17": (sn.ConstituencyTree, Constituents(17), 65),
    "constituency-17x130": (sn.ConstituencyTree, Constituents(130), 17),
    "pcfg-9x17x33": (sn.PCFG, Parses(17, 33), 9),
    "pcfg-9x17x8": (sn.PCFG, Parses(17, 8), 9),
    "pcfg-17x3x1": (sn.PCFG, Parses(3, 1), 17),
    "alignment-33x63": (sn.MonotoneAlignment, Paths(63), 33),
}


def skip_if_interpreted(backend, device):
    if backend == "triton" and device.type == "cpu":
        pytest.skip("needs a GPU: Triton's interpreter is too slow")


@pytest.mark.parametrize("backend", ["numba", "triton"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_sizes_equal_the_torch_back_end(name, backend, device, guarded_buffers):
    if name != "chain-33x17":
        skip_if_interpreted(backend, device)
    cls, enumerator, words = AWKWARD[name]
    torch.manual_seed(0)
    subject = Subject(cls, enumerator, backend, torch.float32, device, 0)
    case, upstream = subject.case([words, 2, words - 1], words), torch.randn(3)
    case.scores = {key: (each * 3).round() / 2 for key, each in case.scores.items()}  # halves, so that many tie

    def answers(its_backend):
        inputs = case.inputs(requires_grad=True)
        with back_ends_used() as used:
            distribution = case.build(inputs, backend=its_backend)
            log_z, best = distribution.log_partition, distribution.argmax
            gradients = gradients_of(log_z, [inputs], upstream)
        assert used == {its_backend}
        return log_z, gradients, best

    torch.testing.assert_close(answers(backend), answers("torch"), atol=1e-4, rtol=1e-5)


def forward_backward(emissions, transitions):
    """Log Z and the marginals of one chain in float64, renormalised at each step."""
    weights, steps = numpy.exp(emissions), numpy.exp(transitions)
    forward, backward, log_z = weights.copy(), numpy.ones_like(weights), 0.0
    for t in range(len(weights)):
        if t:
            forward[t] *= forward[t - 1] @ steps
            later = steps @ (backward[-t] * weights[-t])
            backward[-t - 1] = later / later.sum()
        total = forward[t].sum()
        forward[t], log_z = forward[t] / total, log_z + math.log(total)
    both = forward * backward
    return log_z, both / both.sum(1, keepdims=True)


@pytest.mark.parametrize("backend", ["numba", "triton"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (30, 1e6)])
def test_a_chain_of_100_000_steps_in_float32(scale, offset, backend, device):
    skip_if_interpreted(backend, device)
    torch.manual_seed(0)
    emissions = torch.empty(1, 100_000, 5).uniform_(-scale, scale) + offset
    transitions = torch.empty(5, 5).uniform_(-scale, scale)
    log_z, expected = forward_backward(emissions[0].double().numpy() - offset, transitions.double().numpy())
    chain = sn.LinearChain(
        emissions.to(device).requires_grad_(), transitions.to(device).requires_grad_(), backend=backend
    )
    assert chain.log_partition.item() == pytest.approx(log_z + 100_000 * offset, rel=1e-6)
    assert numpy.abs(chain.marginals[0].numpy(force=True) - expected).max() < 1e-4
