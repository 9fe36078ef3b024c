"""Forward-mode differentiation. Applied to the reverse pass, it gives Hessian-vector products."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, reduce

from structnlp.chart.form import Const, Expr, Load, Op, Placed, Program, Reduce, Rule, Table, apply, map_rules, where
from structnlp.chart.transforms.inside import TOTAL


def _twin(table: Table) -> Table:
    return replace(table, name=f"{table.name}_tangent")


def tangent(program: Program, along: Sequence[str]) -> Program:
    """Add a direction for each input in ``along``, and replace each output but the total by its rate of change."""
    directions = [table for table in program.inputs if table.name in along]
    moving = set(directions)
    while True:
        derivative = _Derivative(frozenset(moving))
        stores = (store for place in program.rules for store in place.rule.stores)
        found = {target.table for target, value in stores if derivative.of(value) is not None}
        if found <= moving:
            break
        moving |= found

    def differentiate(place: Placed) -> list[Rule]:
        stores = []
        for target, value in place.rule.stores:
            is_output = target.table.role == "output"
            if target is TOTAL or not is_output:
                stores.append((target, value))
            if target is not TOTAL and (is_output or target.table in moving):
                stores.append((Load(_twin(target.table), target.at), derivative.of(value) or Const(0, value.type)))
        return [replace(place.rule, stores=tuple(stores))]

    inputs = program.inputs + tuple(map(_twin, directions))
    return replace(program, inputs=inputs, body=map_rules(program.body, differentiate))


class _Derivative:
    """Derivatives of expressions; None stands for one that is always zero."""

    def __init__(self, moving: frozenset[Table]) -> None:
        self._moving = moving
        self.of = cache(self._of)

    def _of(self, expr: Expr) -> Expr | None:
        match expr:
            case Load(table, at) if table in self._moving:
                change = Load(_twin(table), at)
                # A forbidden part stays forbidden, even if its direction is infinite or NaN.
                return where(expr.equals(-math.inf), 0, change) if table.role == "input" else change
            case Reduce(kind, over, domain, body) if kind == "sum" or not over:
                # A maximum over terms is only ever a shift that cancels, so it counts as a constant.
                inner = self.of(body)
                return inner and Reduce("sum", over, domain, inner)
            case Op(name, args, _) if name not in ("round", "exponent", "maximum", "minimum"):
                changes = [self.of(arg) for arg in args]
                return self._chain(expr, changes) if any(changes) and expr.type != "bool" else None
        return None

    @staticmethod
    def _chain(expr: Op, changes: list[Expr | None]) -> Expr:
        first, last = expr.args[0], expr.args[-1]
        if expr.name == "where":
            return where(first, changes[1] or 0, changes[2] or 0)
        rules = {
            "add": (lambda d: d, lambda d: d),
            "subtract": (lambda d: d, lambda d: d * -1),
            "multiply": (lambda d: d * last, lambda d: first * d),
            "divide": (lambda d: d / last, lambda d: expr * d / last * -1),
            "cast": (lambda d: d.to(expr.type),),
            "scale": (lambda d: apply("scale", d, last), lambda d: expr * d * math.log(2)),
            "exp": (lambda d: expr * d,),
            "exp2_small": (lambda d: expr * d * math.log(2),),
            "log": (lambda d: where(first.equals(0), 0, d / first),),
        }[expr.name]
        return reduce(operator.add, (rule(change) for rule, change in zip(rules, changes, strict=True) if change))
