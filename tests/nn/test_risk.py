"""The minimum-risk loss, against a sum over all trees."""

import math

import pytest
import torch
from enumerators import trees
from torch.autograd import grad, gradcheck

import structnlp as sn
from structnlp.nn import minimum_risk

GOLD, LENGTHS = torch.tensor([[2, 0, 2], [0, 1, -1]]), [3, 2]


@pytest.fixture
def arcs(monkeypatch, request):
    if not request.config.getoption("--full") and "compile" not in request.node.name:
        monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")
    torch.manual_seed(0)
    scores = torch.randn(2, 4, 4, dtype=torch.float64)
    scores[1, 3], scores[1, :, 3] = math.nan, math.nan
    return scores.requires_grad_()


def squared_errors(heads):
    assert (heads[..., 0] >= 0).all(), "only real trees reach the cost function"
    return (heads != GOLD).sum(-1) ** 2


def enumerated(arcs, power, k=None):
    risks = []
    for row, length in enumerate(LENGTHS):
        heads = torch.tensor(trees(length, True, True))
        scores, order = arcs[row, heads, torch.arange(1, length + 1)].sum(-1).sort(descending=True)
        risks.append(scores[:k].softmax(0) @ (heads[order[:k]] != GOLD[row, :length]).sum(-1).double() ** power)
    return torch.stack(risks)


def assert_same_risk(found, expected, arcs, **tolerances):
    torch.testing.assert_close(found, expected, **tolerances)
    torch.testing.assert_close(grad(found.sum(), arcs), grad(expected.sum(), arcs), **tolerances)


def test_costs_for_parts_give_the_exact_risk(arcs):
    distribution = sn.DependencyTree(arcs, LENGTHS)
    costs = 1 - distribution.indicators(GOLD)
    assert_same_risk(minimum_risk(distribution, costs, reduction="none"), enumerated(arcs, 1), arcs)
    assert_same_risk(minimum_risk(distribution, {"arcs": costs}), enumerated(arcs, 1).mean(), arcs)
    assert_same_risk(minimum_risk(distribution, costs, reduction="sum"), enumerated(arcs, 1).sum(), arcs)
    assert gradcheck(lambda own: minimum_risk(sn.DependencyTree(own, LENGTHS), costs), arcs, fast_mode=True)


@pytest.mark.parametrize("k", [1, 3, 10])
def test_the_risk_over_the_k_best(arcs, k):
    def risk(own):
        return minimum_risk(sn.DependencyTree(own, LENGTHS), squared_errors, k=k, reduction="none")

    assert_same_risk(risk(arcs), enumerated(arcs, 2, k), arcs)
    assert gradcheck(risk, arcs, fast_mode=True)


def test_even_two_samples_have_no_bias(arcs):
    copies = 10_000
    many = sn.DependencyTree(arcs.repeat(copies, 1, 1), LENGTHS * copies)
    risks = minimum_risk(
        many, lambda heads: squared_errors(heads.view(2, copies, 2, 3)).flatten(1), samples=2, reduction="none"
    )
    found, expected = risks.view(copies, 2).mean(0), enumerated(arcs, 2)
    assert grad(expected.sum(), arcs, retain_graph=True)[0].abs().max() > 0.5  # so that a factor of 2 would show
    assert_same_risk(found, expected, arcs, atol=0.08, rtol=0)


@pytest.mark.parametrize("method", [{"samples": 3}, {"k": 3}])
def test_no_structure_has_no_risk_but_nan_shows(arcs, method):
    scores = torch.stack([arcs[0], torch.full_like(arcs[0], -math.inf), arcs[1]]).detach().requires_grad_()
    with torch.autocast("cpu"):
        risks = minimum_risk(
            sn.DependencyTree(scores), lambda heads: 1 / (heads.amax(-1) + 1), reduction="none", **method
        )
    assert risks[0] > 0 and risks[1] == 0 and risks[2].isnan()
    gradient = grad(risks[:2].sum(), scores)[0]
    assert gradient[0].isfinite().all() and not gradient[1].any()


@pytest.mark.full
@pytest.mark.parametrize("method", [{}, {"samples": 3}, {"k": 3}])
def test_the_risk_compiles_as_one_graph(arcs, method):
    def risk(own, lengths):
        distribution = sn.DependencyTree(own, lengths)
        cost = (lambda heads: (heads != GOLD).sum(-1)) if method else 1 - distribution.indicators(GOLD)
        return minimum_risk(distribution, cost, **method)

    torch.compiler.reset()
    found = []
    for function in (torch.compile(risk, fullgraph=True, backend="aot_eager"), risk):
        torch.manual_seed(1)
        found.append(function(arcs, torch.tensor(LENGTHS)))
    assert_same_risk(*found, arcs)


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [
        (squared_errors, {}, "exactly one"),
        (squared_errors, {"k": 2, "samples": 2}, "exactly one"),
        (squared_errors, {"samples": 1}, "samples is 1"),
        (squared_errors, {"k": 0}, "k is 0"),
        (squared_errors, {"k": 2, "reduction": "max"}, "reduction is 'max'"),
        (lambda heads: heads, {"k": 2}, r"result has shape \[2, 2, 3\], expected \[2, 2\]"),
        (torch.ones(2, 4, 4), {"k": 2}, "is exact"),
        (1.0, {}, "cost has type float"),
    ],
)
def test_wrong_arguments_are_named(arcs, cost, options, message):
    with pytest.raises(ValueError, match=message):
        minimum_risk(sn.DependencyTree(arcs, LENGTHS), cost, **options)
