"""Binary trees held as tables ``[..., B, N, N]`` of labels, with -1 where there is no span."""

from __future__ import annotations

import torch
from torch import Tensor

from structnlp.structures.parts import Parts


def within_sentence(mask: Tensor) -> Tensor:
    """``[B, N, N]``: the spans of each sentence, from its mask of words."""
    return (mask[:, :, None] & mask[:, None, :]).triu()


def span_parts(labels: Tensor, mask: Tensor) -> Parts:
    positions = torch.arange(mask.shape[1], device=mask.device)
    first, last = positions.repeat_interleave(mask.shape[1]), positions.repeat(mask.shape[1])
    return Parts((first, last, labels.flatten(-2)), ((labels >= 0) & within_sentence(mask)).flatten(-2))


def children(labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each span, the labels of the longest shorter span that starts with it and of the span that completes that."""
    positions = torch.arange(labels.shape[-1], device=labels.device)
    if not positions.numel():
        return labels, labels
    ends = torch.where((labels >= 0) & (positions >= positions[:, None]), positions, 0).cummax(-1).values
    split = ends.roll(1, -1)
    return labels.gather(-1, split), labels.gather(-2, (split + 1).clamp(max=labels.shape[-1] - 1))


def is_binary_tree(labels: Tensor, mask: Tensor) -> Tensor:
    """The whole sentence is a span, each longer span has two children, and no other span is left over."""
    lengths, positions = mask.sum(-1), torch.arange(mask.shape[1], device=mask.device)
    is_span = (labels >= 0) & within_sentence(mask)
    is_needed = (positions[:, None] == 0) & (positions == lengths[:, None, None] - 1) | mask.diag_embed()
    is_childless = is_span & (positions > positions[:, None]) & (children(labels)[1] < 0)
    is_broken = (is_needed & ~is_span | is_childless).flatten(-2).any(-1)
    return ~is_broken & (is_span.flatten(-2).sum(-1) == (2 * lengths - 1).clamp(min=0))


def compatible_spans(partial: Tensor, mask: Tensor, labels: int) -> Tensor:
    """``[B, N, N, labels]``: a binary tree has a span exactly if none of its own cross it, so forbid those that do."""
    known = (partial >= 0) & within_sentence(mask)
    counts = torch.nn.functional.pad(known.cumsum(1).cumsum(2), (1, 0, 1, 0))  # of spans with start < a and end < b
    first = torch.arange(mask.shape[1], device=mask.device)[:, None]
    last = first.T
    from_left = counts[:, first, last] - counts[:, first, first]
    to_right = (counts[:, last + 1, -1] - counts[:, last + 1, last + 1]) - (
        counts[:, first + 1, -1] - counts[:, first + 1, last + 1]
    )
    agrees = ~known[..., None] | (partial[..., None] == torch.arange(labels, device=mask.device))
    return agrees & (from_left + to_right == 0)[..., None]
