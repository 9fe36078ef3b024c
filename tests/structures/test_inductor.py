"""The shared suite compiles without generating code. Here torch's own code generator runs around the operators."""

import shutil

import pytest
import torch

import structnlp as sn


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
@pytest.mark.parametrize("backend", ["numba", "triton"])
def test_a_training_step_compiles(backend, device):
    def step(emissions, transitions, lengths, tags):
        chain = sn.LinearChain(emissions.transpose(0, 1) * 2, transitions.T, lengths, backend=backend)
        return -chain.log_prob(tags).sum(), chain.argmax

    torch.manual_seed(0)
    scores = [torch.randn(shape, device=device, requires_grad=True) for shape in ((4, 2, 3), (3, 3))]
    lengths, tags = torch.tensor([4, 2], device=device), torch.randint(3, (2, 4), device=device)
    compiled = torch.compile(step, fullgraph=True)
    found, expected = compiled(*scores, lengths, tags), step(*scores, lengths, tags)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found[0], scores), torch.autograd.grad(expected[0], scores))
    with pytest.raises(ValueError, match=r"tags\[0, 0\] is -100"):
        compiled(*scores, lengths, torch.full_like(tags, -100))
