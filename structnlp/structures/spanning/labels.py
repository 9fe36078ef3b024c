"""Labelled arcs. A label changes no tree's shape, so the algorithms see one merged score for each arc."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart.batch import widest_float
from structnlp.structures.spanning.graphs import Graphs


def merge_labels(arcs: Tensor, sums: bool) -> tuple[Tensor, Tensor | None]:
    """Each arc's best score; or with ``sums`` its logsumexp, and finite probabilities for its labels."""
    peaks = arcs.amax(-1)
    if not sums:
        return peaks, None
    # At a forbidden arc and in the padding, NaN gives way to labels that are all equally likely.
    weights, wide = (arcs - peaks[..., None]).nan_to_num_(0).exp_(), widest_float(arcs.device)
    totals = weights.sum(-1)
    return peaks.to(wide) + totals.to(wide).log(), weights.div_(totals[..., None])


def _options(graphs: Graphs, heads: Tensor) -> Tensor:
    """``[B, K, N + 1, L]``: how far each label falls below the best, on the arcs of trees ``[B, K, N + 1]``."""
    sentences, words = (torch.arange(size, device=heads.device) for size in graphs.arcs.shape[:2])
    scores = graphs.arcs[sentences[:, None, None], heads.clamp(min=0), words].to(widest_float(heads.device))
    return scores - scores.amax(-1, keepdim=True)


def _choices(heads: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([heads, labels.masked_fill(heads < 0, -1)], -1)


def with_best_labels(graphs: Graphs, heads: Tensor) -> Tensor:
    return _choices(heads, _options(graphs, heads).argmax(-1))


def with_sampled_labels(graphs: Graphs, heads: Tensor) -> Tensor:
    chances = _options(graphs, heads).exp_()
    return _choices(heads, (chances / torch.empty_like(chances).exponential_()).argmax(-1))


def with_ranked_labels(graphs: Graphs, totals: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
    """The k best labelled trees, from the k best trees under their best labels.

    A beam of k relabels one word at a time. It is exact, as the words still to come can all keep their best labels.
    """
    batch, count, size = heads.shape
    losses, ranked = (each[..., :count] for each in _options(graphs, heads).sort(descending=True, stable=True))
    options = losses.shape[-1]
    losses = torch.where(heads[..., None] < 0, pad(losses.new_zeros(1), (0, options - 1), value=-math.inf), losses)
    sentences = torch.arange(batch, device=heads.device)[:, None]
    trees = torch.arange(count, device=heads.device).expand(batch, count)
    ranks = torch.zeros_like(heads)
    for word in range(1, size):
        extended = (totals[..., None] + losses[sentences, trees, word]).flatten(1)
        totals, places = (each[:, :count] for each in extended.sort(descending=True, stable=True))
        origins = places // options
        trees, ranks = trees.gather(1, origins), ranks[sentences, origins]
        ranks[:, :, word] = places % options
    heads = heads[sentences, trees].masked_fill(~totals.isfinite()[..., None], -1)
    return totals.contiguous(), _choices(heads, ranked[sentences, trees].gather(-1, ranks[..., None])[..., 0])
