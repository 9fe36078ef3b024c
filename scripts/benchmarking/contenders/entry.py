"""What a contender hands to the runner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from benchmarking.cases import Problem

Layout = Callable[..., Sequence[Tensor]]


@dataclass(frozen=True)
class Entry:
    """One way of doing a job. Only ``run`` is timed.

    ``answer`` turns its result into ``[log Z, *gradients]`` or ``[structures]``, in structnlp's layout.
    """

    run: Callable[[], Any]
    answer: Callable[[Any], list[Tensor]]
    expected_bytes: int = 0  # a rough figure, to skip what cannot fit
    known_peak_bytes: int | None = None  # for a library whose allocations torch cannot see
    variant: str = ""


def laid_out(problem: Problem, layout: Layout) -> list[Tensor]:
    """Private copies of the scores in a library's own layout."""
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in layout(*problem.scores)]


def our_gradients(problem: Problem, layout: Layout, gradients: Sequence[Tensor]) -> list[Tensor]:
    """Gradients in a library's layout, carried back to ours by the chain rule."""
    scores = [tensor.clone().requires_grad_() for tensor in problem.scores]
    return list(torch.autograd.grad(layout(*scores), scores, gradients))


def training_entry(problem: Problem, layout: Layout, log_partition: Callable[..., Tensor], size: int = 0) -> Entry:
    """The train job for any torch library."""
    inputs = [tensor.requires_grad_() for tensor in laid_out(problem, layout)]

    def run() -> tuple[Tensor, Sequence[Tensor]]:
        log_z = log_partition(*inputs)
        return log_z, torch.autograd.grad(log_z.sum(), inputs)

    return Entry(run, lambda result: [result[0].detach(), *our_gradients(problem, layout, result[1])], size)


def unchanged(*scores: Tensor) -> Sequence[Tensor]:
    return scores


def with_labels(heads: Tensor, best_labels: Tensor | None) -> Tensor:
    """``heads[B,N]``, paired with their entries of ``best_labels[B,head,dependent]`` if arcs have labels."""
    if best_labels is None:
        return heads
    return torch.stack([heads, best_labels[:, :, 1:].gather(1, heads[:, None]).squeeze(1)], -1)


def autograd_bytes(problem: Problem) -> int:
    """About what a serial recurrence in tensor operations holds: a few floats for each term of each sum."""
    case = problem.case
    terms = case.words * case.labels**2 if case.structure == "chain" else case.words**3 // 2
    return 12 * case.batch * terms
