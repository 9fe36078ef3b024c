"""Turns a back end's algorithms into the outputs that a chart would give for a `Query`."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from structnlp.chart.batch import Batch
from structnlp.chart.queries import Query
from structnlp.structures.spanning import labels
from structnlp.structures.spanning.graphs import Graphs, Solver, Sums
from structnlp.structures.spanning.kernels import Kernels


def graphs_of(recurrence: str, batch: Batch) -> Graphs:
    graphs = Graphs(batch.scores[0], batch.lengths[0], "+single_root" in recurrence)
    if not graphs.arcs.is_contiguous():  # they may be a view of far less memory than their copy needs
        graphs.require_room(graphs.arcs.numel() * graphs.arcs.element_size())
    return graphs


def _under_best_labels(solver: Solver, graphs: Graphs) -> Graphs:
    return graphs._replace(arcs=solver.merge_labels(graphs.arcs, False).scores)


def best(solver: Solver, graphs: Graphs) -> list[Tensor]:
    if graphs.arcs.dim() == 3:
        found = solver.best_trees(graphs, False)
        return [found.total, found.heads.unsqueeze(-1)]
    found = solver.best_trees(_under_best_labels(solver, graphs), False)
    return [found.total, labels.with_best_labels(graphs, found.heads[:, None])[:, 0]]


def sample(solver: Solver, graphs: Graphs, count: int, seeds: Tensor) -> Tensor:
    if graphs.arcs.dim() == 3:
        return solver.sample_trees(graphs, count, seeds)[..., None]
    merged, chances, _ = solver.merge_labels(graphs.arcs, True)
    assert chances is not None
    return labels.with_sampled_labels(graphs, chances, solver.sample_trees(graphs._replace(arcs=merged), count, seeds))


def ranked(solver: Solver, graphs: Graphs, count: int) -> list[Tensor]:
    if graphs.arcs.dim() == 3:
        totals, heads = solver.rank_trees(graphs, count)
        return [totals, heads[..., None]]
    totals, heads = solver.rank_trees(_under_best_labels(solver, graphs), count)
    return list(labels.with_ranked_labels(solver, graphs, totals, heads))


def _labelled_sums(kernels: Kernels, graphs: Graphs, query: Query, direction: Tensor | None) -> Sums:
    """A labelled arc's marginal is the arc's times the label's chance; the rest follows by the product rule."""
    is_entropy = query.kind == "entropy"
    merged, chances, entropies = kernels.merge_labels(graphs.arcs, True, is_entropy)
    assert chances is not None
    unlabelled = graphs._replace(arcs=merged)
    if entropies is not None:
        mean = -entropies
    elif direction is not None:
        direction = torch.where(graphs.counts[..., None] & (graphs.arcs > -math.inf), direction, 0)
        mean = (chances * direction).sum(-1)
    else:
        sums = kernels.sum_trees(unlabelled, False, bool(query.wanted), None)
        return (
            sums
            if sums.marginals is None
            else sums._replace(marginals=chances.mul_(sums.marginals.to(chances.dtype)[..., None]))
        )

    along = (merged + mean if is_entropy else mean) if query.wanted else None
    total, entropy, marginals, tangents = kernels.sum_trees(unlabelled, is_entropy, True, along)
    assert marginals is not None
    if entropy is not None:
        entropy = entropy - (marginals * mean).sum((1, 2))
    if tangents is not None:
        if direction is None:  # the entropy's is the labels' log-probabilities
            direction = chances.clamp(min=torch.finfo(chances.dtype).tiny).log_()
        slopes, levels = (each.to(chances.dtype)[..., None] for each in (marginals, tangents - marginals * mean))
        tangents = direction.mul_(slopes).add_(levels).mul_(chances)
    return Sums(total, entropy, None, tangents)


def _sums(kernels: Kernels, graphs: Graphs, query: Query, direction: Tensor | None) -> Sums:
    if graphs.arcs.dim() == 4:
        sums = _labelled_sums(kernels, graphs, query, direction)
        return Sums(sums.total, *[None if each is None else each.contiguous() for each in sums[1:]])
    if query.kind == "entropy":  # minus its gradient is the marginals' tangent along the scores themselves
        return kernels.sum_trees(graphs, True, False, graphs.arcs if query.wanted else None)
    return kernels.sum_trees(graphs, False, bool(query.wanted) and direction is None, direction)


def answer(kernels: Kernels, query: Query, batch: Batch) -> list[Tensor]:
    graphs = graphs_of(query.recurrence, batch)
    if torch.is_grad_enabled() and graphs.arcs.requires_grad:
        graphs = graphs._replace(arcs=graphs.arcs.detach())
    if query.kind == "max":
        return best(kernels, graphs)[: 1 + len(query.wanted)]
    if query.kind in ("sum", "entropy"):
        sums = _sums(kernels, graphs, query, batch.scores[1] if query.along else None)
        return [each for each in sums if each is not None]
    unread_total = graphs.arcs.new_zeros(batch.size, dtype=torch.float64)
    if query.kind == "sample":
        return [unread_total, sample(kernels, graphs, batch.draws, batch.scores[1])]
    return [unread_total, *ranked(kernels, graphs, batch.draws)]
