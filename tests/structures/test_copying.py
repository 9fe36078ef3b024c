"""Queries that copy a distribution, in one compiled graph. Torch 2.11's way of copying is tested on later ones too."""

import pytest
import torch

import structnlp as sn
from structnlp.chart import copying


class Shifted(sn.LinearChain):
    """A user's structure, with a default of the class and an attribute that only some instances have."""

    step = 1

    def __init__(self, emissions, transitions, shift=None):
        super().__init__(emissions, transitions)
        if shift is not None:
            self.shift = shift

    def from_choices(self, choices):
        return super().from_choices(choices) * self.step + getattr(self, "shift", 0)


@pytest.fixture(autouse=True, params=sorted({False, copying._TRACES_COPY}), ids=lambda flag: f"traces_copy={flag}")
def way_of_copying(request, monkeypatch):
    monkeypatch.setattr(copying, "_TRACES_COPY", request.param)
    torch.compiler.reset()
    torch.manual_seed(0)


def test_a_subclass_keeps_its_own_attributes():
    def decode(emissions, transitions, shift):
        chain = Shifted(emissions, transitions, shift)
        chain.step = 2
        return chain.restrict(emissions < 1).argmax

    compiled = torch.compile(decode, fullgraph=True, backend="eager")
    emissions, transitions = torch.randn(2, 4, 3), torch.randn(3, 3)
    best = sn.LinearChain(emissions.masked_fill(emissions >= 1, -torch.inf), transitions).argmax
    assert torch.equal(compiled(emissions, transitions, None), 2 * best)
    assert torch.equal(compiled(emissions, transitions, 7), 2 * best + 7)


def test_distributions_built_outside_the_graph_keep_their_options():
    def doubled(trees):
        return trees.with_scores(arcs=2 * trees.scores["arcs"]).log_partition

    compiled, arcs = torch.compile(doubled, fullgraph=True, backend="eager"), torch.randn(2, 5, 5)
    for options in ({}, {"projective": False}, {"projective": False, "single_root": False}):
        expected = sn.DependencyTree(2 * arcs, **options).log_partition
        torch.testing.assert_close(compiled(sn.DependencyTree(arcs, **options)), expected)
