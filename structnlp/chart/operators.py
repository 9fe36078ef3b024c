"""Answers queries on the compiled back ends, with their derivatives, in eager mode and under `torch.compile`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from structnlp.chart.batch import Batch, measure, shape_of
from structnlp.chart.queries import Query
from structnlp.chart.recurrences import program_of
from structnlp.chart.transforms.backtrace import choices_table

_FEW = 64  # numbers that Python reads in the time of one tensor operation


class Call(NamedTuple):
    """All that a kernel needs beside the scores, which autograd must see apart.

    ``engine`` names a module with a function ``run(query, batch)``: a back end, or an algorithm that is not a chart but
    has the recurrence's inputs and outputs.
    """

    recurrence: str
    engine: str
    names: tuple[str, ...]
    lengths: tuple[Tensor | None, ...]
    size: int
    lists: tuple[Tensor, ...] = ()


@cache
def engine_module(name: str) -> ModuleType:
    return importlib.import_module(name)


def _query(text: str) -> Query:
    recurrence, kind, wanted, along = text.split("|")
    return Query(recurrence, kind, tuple(wanted.split()), tuple(along.split()))


# Unlike `custom_op`, these calls do not import the compiler's front end, which takes over a second.
torch.library.define(
    "structnlp::chart",
    "(str engine, str query, SymInt size, Tensor[] scores, Tensor?[] lengths, SymInt draws) -> Tensor[]",
)


@torch.library.impl("structnlp::chart", "default")
def _run_operator(
    engine: str, query: str, size: int, scores: list[Tensor], lengths: list[Tensor | None], draws: int
) -> list[Tensor]:
    lengths = [None if each is None else each.contiguous() for each in lengths]
    return engine_module(engine).run(_query(query), Batch(size, scores, lengths, draws))


@torch.library.register_fake("structnlp::chart")
def _output_shapes(
    engine: str, query: str, size: int, scores: list[Tensor], lengths: list[Tensor | None], draws: int
) -> list[Tensor]:
    asked = _query(query)
    program = program_of(asked.recurrence)
    extents = measure(program, [each.shape for each in scores], size)
    further: dict[str, list[tuple[int, ...]]] = {"entropy": [(size,)], "rank": [(size, draws)]}
    totals = [(size,), *further.get(asked.kind, [])]
    outputs = [scores[0].new_empty(shape, dtype=torch.float64) for shape in totals]
    for table in program.inputs:
        if table.name in asked.wanted and asked.kind in ("sum", "entropy"):
            outputs.append(scores[0].new_empty((size, *shape_of(program, table, extents))))
        elif table.name in asked.wanted:
            shape = shape_of(program, choices_table(program, table), extents)
            outputs.append(scores[0].new_empty((size, *[draws] * (asked.kind != "max"), *shape), dtype=torch.int64))
    return outputs


def run(
    call: Call,
    kind: str,
    scores: Sequence[Tensor],
    wanted: tuple[str, ...],
    along: tuple[str, ...] = (),
    draws: int = 0,
) -> list[Tensor]:
    """The outputs of a `Query`, with no gradients."""
    if call.lists:  # they follow the scores, ahead of any directions or seeds
        scores = [*scores[: len(call.names)], *call.lists, *scores[len(call.names) :]]
    if torch.compiler.is_compiling():
        query = "|".join([call.recurrence, kind, " ".join(wanted), " ".join(along)])
        return torch.ops.structnlp.chart(
            call.engine, query, call.size, [each.detach() for each in scores], list(call.lengths), draws
        )
    return engine_module(call.engine).run(
        Query(call.recurrence, kind, wanted, along), Batch(call.size, scores, call.lengths, draws)
    )


def _moving(call: Call, scores: Sequence[Tensor]) -> tuple[str, ...]:
    for each in scores:
        if not each.requires_grad:
            return tuple([name for name, each in zip(call.names, scores, strict=True) if each.requires_grad])
    return call.names


def _per_input(
    call: Call, scores: Sequence[Tensor], names: Sequence[str], gradients: Sequence[Tensor]
) -> list[Tensor | None]:
    """Place per-sentence gradients at their inputs, adding them up for scores that the batch shares."""
    result: list[Tensor | None] = [None] * len(scores)
    for number, name in enumerate(names):
        place, gradient = call.names.index(name), gradients[number]
        if gradient.ndim > scores[place].ndim:
            gradient = gradient[0] if call.size == 1 else gradient.sum(0)
        result[place] = gradient
    return result


class _Scalar(torch.autograd.Function):
    """Log Z or the entropy. The reverse pass runs with the forward one, while the chart is still in the cache."""

    @staticmethod
    def forward(ctx: Any, asked: tuple[Call, str, tuple[str, ...], torch.dtype], *scores: Tensor) -> Tensor:
        call, kind, moving, dtype = ctx.asked = asked  # as one argument, since autograd inspects each
        outputs = run(call, kind, scores, moving)
        result, ctx.found = outputs[-len(moving) - 1], outputs[-len(moving) :]
        ctx.save_for_backward(*scores)
        if dtype == torch.float32:
            return result.float()
        # While it compiles, torch 2.11 gives no gradient to a result that is one of the outputs itself.
        return result.to(dtype=dtype, copy=torch.compiler.is_compiling())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        scores, (call, kind, moving, _), has_graph = ctx.saved_tensors, ctx.asked, torch.is_grad_enabled()
        upstream = upstream if kind == "sum" else -upstream
        if has_graph and kind == "sum":
            found = _scaled(marginals(call, scores, moving), upstream, torch.mul)
        elif torch.compiler.is_compiling():
            found = _scaled(ctx.found, upstream, torch.mul)
        else:  # what was found becomes the gradient, so a second pass over a retained graph finds it anew
            found, ctx.found = ctx.found or run(call, kind, scores, moving)[-len(moving) :], None
            if has_graph:
                found = _scaled([each + _NoThirdDerivative.apply(*scores) for each in found], upstream, torch.mul)
            elif not (upstream.is_cpu and _is_all_ones(upstream, call.size)):  # a summed loss needs no pass
                found = _scaled(found, upstream, Tensor.mul_)
        return None, *_per_input(call, scores, moving, found)


def _is_all_ones(values: Tensor, count: int) -> bool:
    if count > _FEW and not values.stride(0):  # the gradient of a sum is one number, expanded
        return values[0].item() == 1
    return values.tolist() == [1.0] * count


def _scaled(gradients: Sequence[Tensor], factors: Tensor, multiply: Callable[..., Tensor]) -> list[Tensor]:
    factors = factors.to(gradients[0].dtype)
    return [multiply(each, factors.view(-1, *[1] * (each.dim() - 1))) for each in gradients]


class _Marginals(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, wanted: tuple[str, ...], moving: tuple[str, ...], *scores: Tensor) -> Any:
        ctx.call, ctx.wanted, ctx.moving = call, wanted, moving
        ctx.save_for_backward(*scores)
        return tuple(run(call, "sum", scores, wanted)[1:])

    @staticmethod
    def backward(ctx: Any, *directions: Tensor) -> Any:
        scores = ctx.saved_tensors
        changes = _hessian_times(ctx.call, scores, ctx.wanted, directions, ctx.moving)
        return None, None, None, *_per_input(ctx.call, scores, ctx.moving, changes)


def _hessian_times(
    call: Call, scores: Sequence[Tensor], along: tuple[str, ...], directions: Sequence[Tensor], wanted: tuple[str, ...]
) -> Sequence[Tensor]:
    """The Hessian of log Z is symmetric, so the marginals' tangent is also their gradient."""
    if not torch.is_grad_enabled():
        return run(call, "sum", [*scores, *directions], wanted, along)[1:]
    refusal = _NoThirdDerivative.apply(*scores)
    return [each + refusal for each in _HessianProduct.apply(call, tuple(scores), along, wanted, *directions)]


class _HessianProduct(torch.autograd.Function):
    """Differentiable in the directions, in which it is linear."""

    @staticmethod
    def forward(
        ctx: Any, call: Call, scores: Any, along: tuple[str, ...], wanted: tuple[str, ...], *directions: Tensor
    ) -> Any:
        ctx.call, ctx.scores, ctx.along, ctx.wanted = call, scores, along, wanted
        return tuple(_hessian_times(call, scores, along, directions, wanted))

    @staticmethod
    def backward(ctx: Any, *directions: Tensor) -> Any:
        return None, None, None, None, *_hessian_times(ctx.call, ctx.scores, ctx.wanted, directions, ctx.along)


class _NoThirdDerivative(torch.autograd.Function):
    """A zero that depends on the scores, so that autograd reaches it exactly when it needs a third derivative."""

    @staticmethod
    def forward(ctx: Any, *scores: Tensor) -> Tensor:
        return scores[0].new_zeros(())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> NoReturn:
        raise RuntimeError('compiled charts give two derivatives of log Z; for a third, pass backend="torch"')


def scalar(call: Call, kind: str, scores: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    """Log Z for the kind ``"sum"``, and the entropy for ``"entropy"``."""
    if torch.is_grad_enabled() and (moving := _moving(call, scores)):
        return _Scalar.apply((call, kind, moving, dtype), *scores)
    return run(call, kind, scores, ())[-1].to(dtype=dtype)


def marginals(call: Call, scores: Sequence[Tensor], wanted: tuple[str, ...]) -> Sequence[Tensor]:
    if torch.is_grad_enabled() and (moving := _moving(call, scores)):
        return _Marginals.apply(call, wanted, moving, *scores)
    return run(call, "sum", scores, wanted)[1:]
