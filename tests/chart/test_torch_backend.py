"""The torch back end amends gradients in place, which no way of differentiating may notice."""

from itertools import product

import pytest
import torch
from torch.autograd.functional import hessian

import structnlp as sn


def by_chart(emissions, transitions):
    return sn.LinearChain(emissions, transitions, [3, 2], backend="torch").log_partition.sum()


def by_enumeration(emissions, transitions):
    total = 0
    for own, length in zip(emissions, (3, 2), strict=True):
        tags = torch.tensor(list(product(range(2), repeat=length)))
        scores = own[torch.arange(length), tags].sum(1) + transitions[tags[:, :-1], tags[:, 1:]].sum(1)
        total = total + scores.logsumexp(0)
    return total


@pytest.fixture
def scores():
    torch.manual_seed(0)
    return torch.randn(2, 3, 2, dtype=torch.float64), torch.randn(2, 2, dtype=torch.float64)


@pytest.mark.parametrize(
    "second_derivatives",
    [
        hessian,
        lambda function, scores: hessian(function, scores, vectorize=True),
        lambda function, scores: torch.func.hessian(function, (0, 1))(*scores),
    ],
    ids=["one-by-one", "vectorised", "torch.func"],
)
def test_hessians_equal_those_of_enumeration(second_derivatives, scores):
    torch.testing.assert_close(second_derivatives(by_chart, scores), hessian(by_enumeration, scores))


def test_forward_mode_and_repeated_passes_equal_finite_differences(scores):
    inputs = [each.requires_grad_() for each in scores]
    assert torch.autograd.gradcheck(by_chart, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(by_chart, inputs, fast_mode=True)
