"""The base of all distributions: every query, written once on top of a recurrence."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from structnlp.chart import Recurrence
from structnlp.chart.inference import Inference, choose_backend
from structnlp.structures.validation import as_integers, as_lengths, check_shape


class Parts(NamedTuple):
    """The entries of one score tensor that structures take.

    ``at`` has an index tensor for each axis after the batch's. They and ``taken`` broadcast to ``[..., B, P]``, for P
    possible parts; where ``taken`` is false the indices may hold anything.
    """

    at: tuple[Tensor, ...]
    taken: Tensor


class Structure(Distribution):
    """A distribution over the structures of each sentence of a batch, in proportion to ``exp(score)``.

    A subclass passes its recurrence and scores to this constructor, and defines `from_choices` and `to_parts`.

    Args:
        recurrence: the dynamic program.
        scores: its inputs by name, in the order declared. The first has a batch axis; the others may be shared.
        lengths: ``[B]`` words in each sentence, or None if none is padded.
        words: the padded length.
        event_shape: the shape of one structure.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}  # type: ignore[misc]

    def __init__(
        self,
        recurrence: Recurrence,
        scores: Mapping[str, Tensor],
        lengths: Tensor | Sequence[int] | None,
        words: int,
        event_shape: Sequence[int],
        *,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.recurrence, self.scores, self.words = recurrence, dict(scores), words
        self._main = next(iter(scores))
        first = scores[self._main]
        super().__init__(first.shape[:1], torch.Size(event_shape), validate_args=False)
        self._validate_args = Distribution._validate_args if validate_args is None else validate_args
        self.backend = choose_backend(backend, first.device)
        self._lengths = as_lengths("lengths", lengths, first, words, self._validate_args)
        self._inference = Inference(recurrence, scores, [self._lengths], first.shape[0], self.backend)

    def from_choices(self, choices: Tensor) -> Tensor:
        """Structures from the choices among the first scores: for each key, the part's other indices or -1."""
        raise NotImplementedError

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        """The parts of structures ``[..., B, *event_shape]``, for each score tensor."""
        raise NotImplementedError

    def is_valid(self, structures: Tensor) -> Tensor:
        """Which of the structures ``[..., B]`` the recurrence can build."""
        raise NotImplementedError

    def check(self, structures: Tensor) -> Tensor:
        """Raise for an entry that is out of range, and return the structures."""
        return structures

    @property
    def lengths(self) -> Tensor:
        """``[B]``: the number of words in each sentence."""
        if self._lengths is None:
            return torch.full(self.batch_shape, self.words, device=self.scores[self._main].device)
        return self._lengths

    @property
    def mask(self) -> Tensor:
        """``[B, N]``: true at words, false in the padding."""
        lengths = self.lengths
        return torch.arange(self.words, device=lengths.device) < lengths[:, None]

    @property
    def log_partition(self) -> Tensor:
        """``[B]``: log Z, the log of the summed ``exp(score)`` of all structures."""
        return self._inference.log_partition(self._inference.dtype)

    @property
    def marginals(self) -> Tensor:
        """The probability of each part, shaped like the first scores and 0 in the padding."""
        return self._inference.marginals((self._main,))[0]

    @property
    def argmax(self) -> Tensor:
        """The best structure of each sentence; all -1 if there is none."""
        return self.from_choices(self._inference.best((self._main,))[1])

    @property
    def mode(self) -> Tensor:
        return self.argmax

    @property
    def max(self) -> Tensor:
        """``[B]``: the best score. Its gradient marks the parts of `argmax`."""
        if not (torch.is_grad_enabled() and any([scores.requires_grad for scores in self.scores.values()])):
            return self._inference.best(())[0].to(self._inference.dtype)
        best, choices = self._inference.best((self._main,))
        return torch.where(best.isfinite(), self._add_up(self.from_choices(choices)), best).to(self._inference.dtype)

    def score(self, value: Tensor) -> Tensor:
        """The summed scores of the parts of structures ``[..., B, *event_shape]``; -inf for an impossible one."""
        return self._score(value).to(self._inference.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        """The log-probability of structures ``[..., B, *event_shape]``."""
        score = self._score(value)
        difference = score - self._inference.log_partition(score.dtype)
        # A score that absorbs log Z's other terms can round above it.
        capped = difference - difference.detach().clamp(min=0)
        return torch.where(score == -math.inf, -math.inf, capped).to(self._inference.dtype)

    def source(self, query: str = "marginals") -> str:
        """The generated code behind ``log_partition``, ``marginals``, ``max`` or ``argmax`` on this back end."""
        kinds = {"log_partition": "sum", "marginals": "sum", "max": "max", "argmax": "max"}
        if query not in kinds:
            raise ValueError(f"query is {query!r}, expected one of {', '.join(kinds)}")
        return self._inference.source(kinds[query], (self._main,) if query in ("marginals", "argmax") else ())

    def _score(self, value: Tensor) -> Tensor:
        structures = as_integers("value", value, self.scores[self._main].device)
        shape = [*self.batch_shape, *self.event_shape]
        leading = structures.shape[: max(structures.dim() - len(shape), 0)]
        check_shape("value", structures, [*leading, *shape], *([[*leading, 1, *shape[1:]]] if leading else []))
        structures = structures.expand(*leading, *shape)
        if self._validate_args:
            structures = self.check(structures)
        total = self._add_up(structures)
        return torch.where(self.is_valid(structures) & (total != -math.inf), total, -math.inf)

    def _add_up(self, structures: Tensor) -> Tensor:
        """Sums in float64, so that a large common offset cancels against log Z."""
        wide = torch.float32 if structures.device.type == "mps" else torch.float64
        sentences = torch.arange(self.batch_shape[0], device=structures.device)[:, None]
        total = structures.new_zeros(structures.shape[: structures.dim() - len(self.event_shape)], dtype=wide)
        for name, (at, taken) in self.to_parts(structures).items():
            scores = self.scores[name]
            if scores.numel() == 0:
                total = total + scores.sum()
                continue
            # Indexing adds up its gradient in the tensor's own type, too coarsely in half precision.
            scores = scores.to(self._inference.dtype)
            at = tuple([index.clamp(0, size - 1) for index, size in zip(at, scores.shape[-len(at) :], strict=True)])
            entries = scores[(sentences, *at) if scores.dim() > len(at) else at]
            total = total + torch.where(taken, entries, 0).sum(-1, dtype=wide)
        return total

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(scores.shape)}" for name, scores in self.scores.items())
        return f"{type(self).__name__}({shapes}, backend={self.backend!r})"
