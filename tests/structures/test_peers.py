"""Agreement with independent implementations, and torch-struct's semirings on our structures."""

import pytest
import torch
import torch_struct
from shipped import EVERYTHING, STRUCTURES
from torch.nn.functional import ctc_loss, pad

import structnlp as sn
from structnlp.chart.inference import BACKENDS
from structnlp.testing.cases import Subject
from structnlp.testing.queries import kl

pytestmark = pytest.mark.filterwarnings("ignore:.*does not define `arg_constraints`")
LENGTHS = torch.tensor([7, 3, 6])


def noise(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def chains():
    emissions, transitions = scores = noise(3, 7, 4), noise(4, 4)
    edges = emissions[:, 1:, :, None] + transitions.T + pad(emissions[:, :1, None, :], (0, 0, 0, 0, 0, 5))
    return scores, sn.LinearChain(*scores, LENGTHS, backend="torch"), torch_struct.LinearChainCRF(edges, LENGTHS)


def segmentations():
    """Theirs has a label before the first segment, and a width of 0."""
    segments, transitions = scores = noise(3, 7, 3, 2), noise(2, 2)
    first = torch.tensor([0.0, -1e5]).double().expand(1, 2, 2)
    edges = segments[..., None] + torch.cat([first, transitions.T.expand(6, 2, 2)])[:, None]
    theirs = torch_struct.SemiMarkovCRF(pad(edges, (0, 0, 0, 0, 1, 0), value=-1e5), torch.tensor([8, 8, 8]))
    return scores, sn.SemiMarkov(*scores, backend="torch"), theirs


def dependencies(single_root=True):
    arcs = noise(3, 8, 8)
    square = arcs[:, 1:, 1:].diagonal_scatter(arcs[:, 0, 1:], 0, 1, 2)
    ours = sn.DependencyTree(arcs, LENGTHS, single_root=single_root, backend="torch")
    return [arcs], ours, torch_struct.DependencyCRF(square, LENGTHS, multiroot=not single_root)


def forests():
    return dependencies(single_root=False)


def constituents():
    spans = noise(3, 7, 7, 3)
    return [spans], sn.ConstituencyTree(spans, LENGTHS, backend="torch"), torch_struct.TreeCRF(spans, LENGTHS)


def parses():
    scores = noise(3, 7, 3), noise(3, 2, 5, 5), noise(3, 2)
    return scores, sn.PCFG(*scores, LENGTHS, backend="torch"), torch_struct.SentCFG(scores, LENGTHS)


@pytest.mark.parametrize("build", [chains, segmentations, dependencies, forests, constituents, parses])
def test_the_torch_back_end_equals_torch_struct(build):
    torch.manual_seed(0)
    scores, ours, theirs = build()
    for found, expected in ((ours.log_partition, theirs.partition), (ours.max, theirs.max)):
        gradients = [torch.autograd.grad(each.sum(), scores, retain_graph=True) for each in (found, expected)]
        torch.testing.assert_close(found, expected.double(), atol=1e-5, rtol=0)  # some of its charts are float32
        torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


class Tropical(torch_struct.MaxSemiring):
    """A user's own semiring: the least score."""

    @staticmethod
    def sum(xs, dim=-1):
        return xs.amin(dim)

    @staticmethod
    def zero_(xs):
        return xs.fill_(torch.inf)


@pytest.mark.parametrize("name", [name for name in STRUCTURES if name != "spanning"])
def test_reduce_runs_torch_struct_semirings(name):
    torch.manual_seed(0)
    cls, enumerator = EVERYTHING[name]
    case = Subject(cls, enumerator, "numba", torch.float64, torch.device("cpu"), 0).case([enumerator.words] * 2 + [3])
    other, oracle = case.redrawn(), case.oracle
    counting = case.changed(lambda _, scores: torch.ones_like(scores))
    answers = {
        "log": (case.build().reduce(torch_struct.LogSemiring), oracle.log_partition),
        "max": (case.build().reduce(torch_struct.MaxSemiring), oracle.max),
        "k-max": (case.build().reduce(torch_struct.KMaxSemiring(3)), oracle.max),
        "sampled": (case.build().reduce(torch_struct.SampledSemiring), oracle.log_partition),
        "count": (counting.build().reduce(torch_struct.StdSemiring), case.listing.exists.sum(0).double()),
        "entropy": (case.build().reduce(torch_struct.EntropySemiring), oracle.entropy()),
        "kl": (case.build().reduce(torch_struct.KLDivergenceSemiring, other.build()), kl(oracle, other.oracle)),
        "cross": (
            case.build().reduce(torch_struct.CrossEntropySemiring, other.build()),
            oracle.cross_entropy(other.oracle),
        ),
        "own": (case.build().reduce(Tropical), -case.changed(lambda _, scores: -scores).oracle.max),
    }
    torch.testing.assert_close(*[{key: pair[side] for key, pair in answers.items()} for side in (0, 1)])

    inputs = case.inputs(requires_grad=True)
    (found,) = torch.autograd.grad(case.build(inputs).reduce(torch_struct.LogSemiring).sum(), inputs[case.main])
    torch.testing.assert_close(found, oracle.marginals)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("blank", [0, 3])
def test_ctc_equals_torch_s_loss(blank, backend, device):
    torch.manual_seed(0)
    frames, labels = (6, 2) if backend == "triton" and device.type == "cpu" else (65, 17)
    logits = torch.randn(4, frames, 4, requires_grad=True)
    targets = torch.randint(3, (4, labels)) + (blank == 0)
    lengths, target_lengths = torch.tensor([frames, frames - 2, 3, 1]), torch.tensor([labels, labels - 1, 0, 2])
    emissions = logits.log_softmax(-1).to(device)
    ours = -sn.CTC(emissions, targets, lengths, target_lengths, blank=blank, backend=backend).log_partition.cpu()
    arguments = (logits.double().log_softmax(-1).transpose(0, 1), targets, lengths, target_lengths, blank, "none")
    torch.testing.assert_close(ours, ctc_loss(*arguments).float())
    gradients = [torch.autograd.grad(loss.sum(), logits) for loss in (ours, ctc_loss(*arguments, zero_infinity=True))]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)
