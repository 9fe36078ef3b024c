"""Minimum-risk training: the expected cost of a structure as a loss (Smith and Eisner 2006; Shen et al. 2016)."""

from collections.abc import Callable, Mapping
from numbers import Integral

import torch
from torch import Tensor

from structnlp.structures.structure import Structure
from structnlp.structures.validation import check_shape

CostFunction = Callable[[Tensor], Tensor]

_REDUCTIONS = ("mean", "sum", "none")


def minimum_risk(
    distribution: Structure,
    cost: Tensor | Mapping[str, Tensor] | CostFunction,
    *,
    samples: int | None = None,
    k: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The expected cost of each sentence's structure; 0 for a sentence that has none.

    Args:
        distribution: any distribution.
        cost: each part's cost, as `expectation` takes it, for the exact risk. Or a function from structures
            ``[S, B, ...]`` to their costs ``[S, B]``, which needs either ``samples`` or ``k``.
        samples: estimate the risk and its gradient, both without bias, from this many samples; at least 2.
        k: take the risk over the k best structures, with their probabilities scaled to sum to 1.
        reduction: ``mean`` or ``sum`` over sentences, or ``none``.

    >>> from structnlp import LinearChain
    >>> chain, gold = LinearChain(torch.zeros(1, 2, 2), torch.zeros(2, 2)), torch.tensor([[0, 1]])
    >>> minimum_risk(chain, 1 - chain.indicators(gold))  # wrong tags
    tensor(1.)
    >>> minimum_risk(chain, lambda tags: (tags != gold).any(-1), k=4)  # wrong sentences
    tensor(0.7500)
    """
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction is {reduction!r}, expected one of {', '.join(_REDUCTIONS)}")
    if isinstance(cost, (Tensor, Mapping)):
        if samples is not None or k is not None:
            raise ValueError("samples and k are for a cost function; the risk of costs for parts is exact")
        risk = distribution.expectation(cost)
    elif not callable(cost):
        raise ValueError(f"cost has type {type(cost).__name__}, expected a tensor, a dict of tensors or a function")
    elif samples is not None and k is None:
        risk = _sampled(distribution, cost, samples)
    elif k is not None and samples is None:
        risk = _ranked(distribution, cost, k)
    else:
        raise ValueError(f"samples is {samples} and k is {k}; a cost function needs exactly one of them")
    if reduction == "none":
        return risk
    return risk.sum() / max(len(risk), 1) if reduction == "mean" else risk.sum()


def _sampled(distribution: Structure, cost: CostFunction, count: int) -> Tensor:
    """REINFORCE, with the mean cost of the other samples as each one's baseline."""
    if not isinstance(count, Integral) or count < 2:
        raise ValueError(f"samples is {count!r}, expected an integer of at least 2")
    structures = distribution.sample((count,))
    scores = distribution.score(structures)  # the advantages sum to 0, so log Z would add nothing to the gradient
    costs = _costs(cost, structures, scores)
    advantages = (costs - costs.mean(0)).detach() / (count - 1)
    scores = torch.where(scores.isfinite(), scores, 0)
    risk = costs.mean(0) + (advantages * (scores - scores.detach())).sum(0)
    with torch.no_grad():  # scores with NaN give no samples, which must not pass for a risk of 0
        is_nan = distribution.log_partition.isnan()
    return torch.where(is_nan, torch.nan, risk)


def _ranked(distribution: Structure, cost: CostFunction, k: int) -> Tensor:
    scores, structures = distribution.topk(k)
    exists = scores != -torch.inf
    # Where a short sentence runs out of structures, the cost function sees its best one again.
    structures = torch.where(exists.view(*exists.shape, *[1] * (structures.dim() - 2)), structures, structures[0])
    weights = torch.where(exists[0], scores, 0).softmax(0)
    return (weights * _costs(cost, structures, scores)).sum(0)


def _costs(cost: CostFunction, structures: Tensor, scores: Tensor) -> Tensor:
    costs = torch.as_tensor(cost(structures), dtype=scores.dtype, device=scores.device)
    check_shape("the cost function's result", costs, scores.shape)
    return torch.where(scores.isfinite(), costs, 0)
