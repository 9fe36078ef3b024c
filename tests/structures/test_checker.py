"""The suite itself catches a structure that is wrong."""

import pytest
import torch
from enumerators import Chains

import structnlp as sn
from structnlp.testing import check_structure


def transposed(emissions, transitions, **others):
    return sn.LinearChain(emissions, transitions.mT, **others)


def detached(emissions, transitions, **others):
    return sn.LinearChain(emissions, transitions.detach(), **others)


def leaky(emissions, transitions, **others):
    return sn.LinearChain(emissions + 0 * emissions.sum(), transitions, **others)


def stubborn(emissions, transitions, lengths, backend):
    return sn.LinearChain(emissions, transitions, lengths, backend="torch")


class Overconfident(sn.LinearChain):
    def sample(self, sample_shape=()):
        return sn.LinearChain.sample(self.with_scores(emissions=1.5 * self.scores["emissions"]), sample_shape)


@pytest.mark.parametrize(
    ("cls", "check", "backend", "message"),
    [
        (transposed, "marginals", "torch", "marginals"),
        (detached, "log_partition", "torch", "gradient of log_partition for transitions"),
        (leaky, "log_partition", "torch", "nan"),
        (stubborn, "marginals", "numba", "only the numba back end runs"),
        (Overconfident, "sample", "torch", "sampled as often"),
    ],
)
def test_a_fault_is_found(cls, check, backend, message):
    with pytest.raises(AssertionError, match=message):
        check_structure(cls, Chains(), backends=[backend], checks=[check])


def test_the_generator_is_left_as_it_was():
    before = torch.get_rng_state()
    check_structure(sn.LinearChain, Chains(), backends=["torch"], checks=["marginals"])
    assert torch.equal(torch.get_rng_state(), before)
