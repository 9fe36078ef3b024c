"""Answers queries on the `torch` back end, where marginals and best structures are gradients of the total."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from structnlp.chart.backends.torch_backend import Best, Log, reduce
from structnlp.chart.batch import Batch
from structnlp.chart.form import Table
from structnlp.chart.recurrences import program_of


def _widest(scores: Tensor) -> Tensor:
    return scores if scores.device.type == "mps" else scores.double()


def _total(recurrence: str, batch: Batch, semiring: type[Log]) -> Tensor:
    scores = [_widest(each) for each in batch.scores]
    total = reduce(recurrence, batch._replace(scores=[each.unsqueeze(0) for each in scores]), semiring)[0]
    # Nothing flows from a total of zero, and scores that no rule read still get a gradient.
    unread = sum(each.flatten()[:0].sum() for each in scores)
    return total.masked_fill(total == -math.inf, -math.inf) + unread


def _gradients(recurrence: str, batch: Batch, wanted: Sequence[str], semiring: type[Log]) -> list[Tensor]:
    """The total, then for each wanted input its gradient in each sentence."""
    tables = program_of(recurrence).inputs
    keeps_graph = semiring is Log and torch.is_grad_enabled() and any(each.requires_grad for each in batch.scores)
    with torch.inference_mode(False), torch.enable_grad():
        scores = []
        for table, each in zip(tables, batch.scores, strict=True):
            each = each if keeps_graph and each.requires_grad else each.detach().clone()
            if semiring is Best:
                each = each.masked_fill(each.isnan(), math.inf)
            if table.name in wanted:
                each = each.expand(batch.size, *each.shape[each.dim() - len(table.shape) :]).clone().requires_grad_()
            scores.append(each)
        total = _total(recurrence, batch._replace(scores=scores), semiring)
        leaves = [each for table, each in zip(tables, scores, strict=True) if table.name in wanted]
        gradients = torch.autograd.grad(total.sum(), leaves, create_graph=keeps_graph) if leaves else ()
        if keeps_graph:  # marginals that happen to be constant still have a derivative
            gradients = tuple(each + total.flatten()[:0].sum() for each in gradients)
    return [total if keeps_graph else total.detach(), *gradients]


def log_partition(recurrence: str, batch: Batch) -> Tensor:
    return _total(recurrence, batch, Log)


def marginals(recurrence: str, batch: Batch, wanted: Sequence[str]) -> list[Tensor]:
    return _gradients(recurrence, batch, wanted, Log)[1:]


def best(recurrence: str, batch: Batch, wanted: Sequence[str]) -> list[Tensor]:
    total, *taken = _gradients(recurrence, batch, wanted, Best)
    total = total.masked_fill(total == math.inf, math.nan)
    tables = [table for table in program_of(recurrence).inputs if table.name in wanted]
    return [total, *(_choices(table, each, total.isfinite()) for table, each in zip(tables, taken, strict=True))]


def _choices(table: Table, taken: Tensor, is_found: Tensor) -> Tensor:
    others = [axis + 1 for axis in range(len(table.shape)) if axis not in table.key]
    keys = [0, *(axis + 1 for axis in table.key)]
    parts = taken.nonzero()
    parts = parts[is_found[parts[:, 0]]]
    choices = parts.new_full((*(taken.shape[axis] for axis in keys), max(len(others), 1)), -1)
    choices[parts[:, keys].unbind(1)] = parts[:, others] if others else 0
    return choices
