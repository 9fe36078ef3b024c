"""Answers that can be worked out by hand, and cases on which other libraries go wrong."""

import math

import pytest
import torch

import structnlp as sn
from structnlp.chart.inference import BACKENDS

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


@pytest.mark.parametrize(("single_root", "counts"), [(True, [1, 2, 7, 30]), (False, [1, 3, 12, 55])])
def test_projective_trees_are_counted(single_root, counts, backend, device):
    arcs = torch.zeros(4, 5, 5, device=device, requires_grad=True)
    trees = sn.DependencyTree(arcs, [1, 2, 3, 4], single_root=single_root, backend=backend)
    assert trees.log_partition.exp().round().tolist() == counts


def test_topk_gives_each_tree_once_and_then_runs_out(backend, device):
    scores, heads = sn.DependencyTree(torch.zeros(1, 3, 3, dtype=torch.float64, device=device), backend=backend).topk(5)
    assert scores[:, 0].tolist() == [0, 0, -math.inf, -math.inf, -math.inf]
    assert sorted(heads[:2, 0].tolist()) == [[0, 1], [2, 0]]
    assert (heads[2:] == -1).all()


def test_arcs_of_8e5_plus_noise_lose_nothing_in_float32(backend, device):
    torch.manual_seed(0)
    words = 4 if backend == "triton" and device.type == "cpu" else 20
    arcs = (8e5 + torch.randn(1, words + 1, words + 1)).to(device).requires_grad_()
    single, double = sn.DependencyTree(arcs, backend=backend), sn.DependencyTree(arcs.double() - 8e5, backend="torch")
    torch.testing.assert_close(single.marginals, double.marginals.float(), atol=1e-5, rtol=0)
    torch.testing.assert_close(single.entropy(), double.entropy().float(), atol=1e-4, rtol=0)


def test_forbidden_transitions_and_a_sentence_with_no_tags(backend, device):
    torch.manual_seed(0)
    emissions, transitions = torch.randn(2, 4, 3, dtype=torch.float64), torch.randn(3, 3, dtype=torch.float64)
    outside, inside = 0, 2
    emissions[0], transitions[outside, inside] = -math.inf, -math.inf
    scores = [each.to(device).requires_grad_() for each in (emissions, transitions)]
    both, alone = sn.LinearChain(*scores, backend=backend), sn.LinearChain(scores[0][1:], scores[1], backend=backend)
    log_z, entropy = both.log_partition, both.entropy()
    assert log_z.tolist() == [-math.inf, alone.log_partition.item()]
    assert entropy.tolist() == [0, pytest.approx(alone.entropy().item())]
    assert both.argmax.tolist() == [[-1] * 4, *alone.argmax.tolist()]
    found = torch.autograd.grad((log_z + entropy).sum(), scores)
    torch.testing.assert_close(found, torch.autograd.grad(alone.log_partition + alone.entropy(), scores))
    assert found[1][outside, inside] == 0


def test_distributions_with_different_options_do_not_affect_each_other(backend, device):
    arcs = torch.zeros(1, 4, 4, device=device, requires_grad=True)
    built = [sn.DependencyTree(arcs, single_root=single_root, backend=backend) for single_root in (True, False)]
    assert [round(each.log_partition.exp().item()) for each in built * 2] == [7, 12, 7, 12]


def test_ties_go_to_the_lowest_tag(backend, device):
    emissions = torch.tensor([[[0.0, 0.0, 0.0], [-1.0, 0.0, 0.0]]], dtype=torch.float64, device=device)
    assert sn.LinearChain(emissions, emissions.new_zeros(3, 3), backend=backend).argmax.tolist() == [[0, 1]]


def test_extreme_scores_in_a_cell_that_leads_nowhere_leave_no_nan(backend, device):
    terminals = torch.full((1, 1, 2), -1e9, device=device)  # one word has no parse, so its cell is never used
    grammar = sn.PCFG(terminals, torch.zeros(1, 3, 3, device=device), torch.zeros(1, device=device), backend=backend)
    assert grammar.marginals.tolist() == [[[0, 0]]]
