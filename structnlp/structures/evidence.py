"""Queries about structures that the caller supplies, whole or in part."""

from __future__ import annotations

import math
from typing import Self

import torch
from torch import Tensor

from structnlp.chart.batch import widest_float
from structnlp.structures.parts import Parts, add_up, count_parts
from structnlp.structures.scored import Scored
from structnlp.structures.validation import as_integers, check_broadcasts, check_shape


class Evidence(Scored):
    def is_valid(self, structures: Tensor) -> Tensor:
        """Which of the structures ``[..., B]`` exist. By default, those that the chart rebuilds from their parts."""
        leading = structures.shape[: structures.dim() - len(self.event_shape)]
        many = self._repeated(math.prod(leading[:-1]))
        flat = structures.reshape(math.prod(leading), *self.event_shape)
        name = self.identifying_part or self._main
        many = many.by_part(name)
        taken = count_parts(many.to_parts(flat)[name], many.scores[name].shape, many.dtype)
        level = {other: torch.zeros_like(scores) for other, scores in many.scores.items()}
        best, choices = many.with_scores(**level | {name: torch.where(taken > 0, 0.0, -math.inf)})._best(name)
        rebuilt = many.from_choices(choices)
        is_same = (rebuilt == flat).unsqueeze(-1).flatten(1).all(1)
        return (is_same & best.isfinite()).view(leading)

    def check(self, structures: Tensor) -> Tensor:
        """Raise for an entry that is out of range, and return the structures."""
        return structures

    def check_partial(self, partial: Tensor) -> Tensor:
        """The same for a partial structure, in which any entry may be -1."""
        return self.check(partial)

    def allowed_by(self, partial: Tensor) -> dict[str, Tensor]:
        """Masks for `given`. By default a part must agree with the known indices of the part that has its key."""
        shape, (at, taken) = self.scores[self._main].shape, self.to_parts(partial)[self._main]
        key = self._key(self._main)
        allowed = torch.ones(shape, dtype=torch.bool, device=self.device)
        for axis in [axis for axis in range(len(at)) if axis not in key]:
            known = Parts(tuple([at[own] for own in sorted([*key, axis])]), taken & (at[axis] >= 0))
            own_shape = [size if own - 1 in (-1, axis, *key) else 1 for own, size in enumerate(shape)]
            marks = count_parts(
                known, [size for own, size in enumerate(shape) if own - 1 in (-1, axis, *key)], self.dtype
            )
            marks = marks.view(own_shape) > 0
            allowed = allowed & (marks | ~marks.any(axis + 1, keepdim=True))
        return {self._main: allowed}

    def score(self, value: Tensor) -> Tensor:
        """The summed scores of the parts of structures ``[..., B, *event_shape]``; -inf for an impossible one."""
        return self._score(value).to(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        """The log-probability of structures ``[..., B, *event_shape]``."""
        score = self._score(value)
        difference = score - self._inference.log_partition(score.dtype)
        capped = difference - difference.detach().clamp(min=0)  # rounding may leave a certain structure just above 0
        return torch.where(score == -math.inf, -math.inf, capped).to(self.dtype)

    def indicators(self, value: Tensor, part: str | None = None) -> Tensor:
        """How often structures take each part, shaped ``[..., *marginals.shape]``; zeros for an impossible one."""
        name, structures = part or self._main, self._structures(value)
        detailed = self.by_part(name)
        at, taken = detailed.to_parts(structures)[name]
        return count_parts(
            Parts(at, taken & self.is_valid(structures)[..., None]), detailed.scores[name].shape, self.dtype
        )

    def restrict(self, allowed: Tensor, part: str | None = None) -> Self:
        """The distribution over the structures whose parts a boolean mask, shaped like the marginals, all allows."""
        name = part or self._main
        if not isinstance(allowed, Tensor) or allowed.dtype != torch.bool:
            raise ValueError(f"allowed has type {getattr(allowed, 'dtype', type(allowed))}, expected a boolean tensor")
        detailed = self if name in self.scores and allowed.dim() <= self.scores[name].dim() else self.by_part(name)
        check_broadcasts("allowed", allowed, detailed.scores[name].shape)
        with torch.enable_grad():  # like any distribution, the result follows the grad mode of its own queries
            return detailed.with_scores(
                **{name: torch.where(allowed.to(self.device), detailed.scores[name], -math.inf)}
            )

    def given(self, value: Tensor) -> Self:
        """The distribution over the structures that agree with a partial one, in which -1 means unknown."""
        partial = as_integers("value", value, self.device)
        check_shape("value", partial, [*self.batch_shape, *self.event_shape])
        partial = self.check_partial(partial) if self._validate_args else partial
        restricted = self
        for name, allowed in self.allowed_by(partial).items():
            restricted = restricted.restrict(allowed, name)
        return restricted

    def _structures(self, value: Tensor) -> Tensor:
        structures = as_integers("value", value, self.device)
        shape = [*self.batch_shape, *self.event_shape]
        leading = structures.shape[: max(structures.dim() - len(shape), 0)]
        check_shape("value", structures, [*leading, *shape], *([[*leading, 1, *shape[1:]]] if leading else []))
        structures = structures.expand(*leading, *shape)
        return self.check(structures) if self._validate_args else structures

    def _score(self, value: Tensor) -> Tensor:
        structures = self._structures(value)
        total = self._add_up(structures)
        return torch.where(self.is_valid(structures) & (total != -math.inf), total, -math.inf)

    def _add_up(self, structures: Tensor) -> Tensor:
        """Sums in float64, so that a large common offset cancels against log Z."""
        leading = structures.shape[: structures.dim() - len(self.event_shape)]
        total = torch.zeros(leading, dtype=widest_float(self.device), device=self.device)
        for name, parts in self.to_parts(structures).items():
            if name in self.scores:
                # Indexing adds up its gradient in the tensor's own type, too coarsely in half precision.
                total = total + add_up(parts, self.scores[name].to(self.dtype), total.dtype)
        return total
