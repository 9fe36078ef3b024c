"""torch-struct. Its structures are 0/1 tensors, which become tags and heads outside the timed call."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_struct import DependencyCRF, LinearChainCRF

from benchmarking.cases import Job, Problem
from benchmarking.contenders.entry import Entry, autograd_bytes, laid_out, training_entry


def entries(problem: Problem, job: Job) -> list[Entry]:
    warnings.filterwarnings("ignore", message=".*torch_struct.*does not define `arg_constraints`")
    case = problem.case
    is_chain = case.structure == "chain"
    layout, structures = (_edges, _tags) if is_chain else (_root_on_diagonal, _heads)
    # Its chain is a parallel scan, with a matrix product at each word.
    size = autograd_bytes(problem) * (case.labels if is_chain else 1)
    host_lengths = problem.lengths.cpu()  # its trees read each length in Python

    def distribution(scores: Tensor) -> Any:
        if is_chain:
            return LinearChainCRF(scores, problem.lengths_if_mixed)
        return DependencyCRF(scores, host_lengths, multiroot=not case.single_root)

    if job == "train":
        return [training_entry(problem, layout, lambda scores: distribution(scores).partition, size)]
    scores = laid_out(problem, layout)[0].requires_grad_()  # its argmax is a gradient
    return [Entry(lambda: distribution(scores).argmax, lambda parts: [structures(parts.detach())], size)]


def _edges(*scores: Tensor) -> Sequence[Tensor]:
    """``[B, N-1, next, previous]``, with the first word's emissions in the first edge."""
    emissions, transitions = scores
    edges = emissions[:, 1:, :, None] + transitions.T
    edges[:, 0] += emissions[:, 0, None, :]
    return [edges]


def _tags(edges: Tensor) -> Tensor:
    return torch.cat([edges[:, :1].sum(2), edges.sum(3)], 1).argmax(-1)


def _root_on_diagonal(*scores: Tensor) -> Sequence[Tensor]:
    [arcs] = scores
    words = torch.arange(arcs.shape[1] - 1, device=arcs.device)
    square = arcs[:, 1:, 1:].clone()
    square[:, words, words] = arcs[:, 0, 1:]
    return [square]


def _heads(arcs: Tensor) -> Tensor:
    heads = (arcs.sum(3) if arcs.dim() == 4 else arcs).argmax(1)
    heads = torch.where(heads == torch.arange(arcs.shape[1], device=arcs.device), 0, heads + 1)
    return torch.stack([heads, arcs.sum(1).argmax(-1)], -1) if arcs.dim() == 4 else heads
