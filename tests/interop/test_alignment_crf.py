"""Against enumeration, because torch-struct's own alignment runs only with a CUDA extension."""

import pytest
import torch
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
