"""Against enumeration, and against torch-struct where a CPU version of its CUDA extension is installed."""

import inspect

import pytest
import torch
import torch_struct
from torch.testing import assert_close

from structnlp.interop.torch_struct import AlignmentCRF

STEPS = [(0, 1), (1, 1), (1, 0)]
MATCH = 1


def paths(rows, columns, local, max_gap):
    def extensions(path):
        i, j, move = path[-1]
        if i >= rows or j >= columns or (max_gap is not None and abs(i - j) > max_gap):
            return
        if move == MATCH if local else (i, j) == (rows - 1, columns - 1):
            yield path
        for move, (down, across) in enumerate(STEPS):
            yield from extensions([*path, (i + down, j + across, move)])

    starts = [(i, j) for i in range(rows) for j in range(columns)] if local else [(0, 0)]
    return [path for start in starts for path in extensions([(*start, MATCH)])]


@pytest.mark.parametrize(
    ("local", "max_gap", "backend"),
    [(False, None, "torch"), (False, 2, "torch"), (True, 2, "torch"), (True, None, "numba")],
)
def test_queries_equal_enumeration(local, max_gap, backend, monkeypatch):
    monkeypatch.setenv("STRUCTNLP_BACKEND", backend)
    torch.manual_seed(0)
    potentials, lengths = torch.randn(2, 3, 4, 3), [3, 2]
    p = AlignmentCRF(potentials, local, torch.tensor(lengths), max_gap)
    for sentence, rows in enumerate(lengths):
        found = paths(rows, 4, local, max_gap)
        events = torch.zeros(len(found), 3, 4, 3)
        for event, path in zip(events, found, strict=True):
            event[tuple(zip(*path, strict=True))] = 1
        scores = (events * potentials[sentence]).sum((1, 2, 3))
        assert_close(p.partition[sentence], scores.logsumexp(0))
        assert_close(p.marginals[sentence], torch.tensordot(scores.softmax(0), events, 1))
        assert_close(p.argmax[sentence], events[scores.argmax()])
        assert_close(p.topk(3)[:, sentence], events[scores.topk(3).indices])
        assert (p.sample((5,))[:, sentence, None] == events).flatten(2).all(2).any(1).all()


@pytest.fixture
def their_crf(monkeypatch):
    """flash-semicrf ships the banded matrices of `genbmm`, with products in tensor operations."""
    genbmm = pytest.importorskip("flash_semicrf._genbmm")
    monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")
    semirings = inspect.getmodule(torch_struct.LogSemiring)
    for module in (inspect.getmodule(torch_struct.Alignment), semirings):
        monkeypatch.setattr(module, "genbmm", genbmm, raising=False)
    monkeypatch.setattr(semirings, "has_genbmm", True)
    torch.manual_seed(0)
    return torch_struct.AlignmentCRF


@pytest.mark.filterwarnings("ignore:.*arg_constraints")
@pytest.mark.parametrize(("rows", "columns"), [(2, 2), (3, 4), (3, 5)])
def test_global_alignments_equal_torch_struct(their_crf, rows, columns):
    potentials = torch.randn(2, rows, columns, 3)
    ours, theirs = AlignmentCRF(potentials), their_crf(potentials.clone())
    for query in ("partition", "marginals", "max", "argmax"):
        assert_close(getattr(ours, query), getattr(theirs, query), msg=query)
    assert_close(ours.log_prob(ours.argmax), theirs.log_prob(theirs.argmax))


@pytest.mark.filterwarnings("ignore:.*arg_constraints")
def test_the_documented_differences_from_torch_struct(their_crf):
    potentials = torch.randn(2, 3, 4, 3).abs() * torch.tensor([-1, 1, -1])

    def partitions(potentials, **options):
        return AlignmentCRF(potentials, **options).partition, their_crf(potentials.clone(), **options).partition

    assert_close(partitions(potentials, local=True)[1], partitions(potentials)[1])
    ours, theirs = partitions(potentials, lengths=torch.tensor([3, 2]))
    assert_close(ours[1:], partitions(potentials[1:, :2])[1])
    assert theirs[1] < -1e4
    ours, theirs = partitions(potentials, max_gap=1)
    assert (theirs > ours + 1e-3).all()
