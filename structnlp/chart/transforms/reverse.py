"""The reverse pass: the probability that flows through each cell, and from it the marginals of the scores.

Each cell gathers from the terms that use it, so no two cells ever write to one place. Terms that need an
entry in the cell's own row of a list get a rule of their own, which visits only the cells that have such an entry.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import cast

from structnlp.chart import declared, domains
from structnlp.chart.domains import Domain
from structnlp.chart.form import (
    Const,
    Expr,
    Load,
    Placed,
    Program,
    Rule,
    Table,
    map_rules,
    reduction,
    substitute,
    where,
)
from structnlp.chart.semirings import Summing
from structnlp.chart.transforms.inside import TOTAL, Inside, field

_MOST_PIECES = 2  # beyond this, looking at all of a rule's cells makes shorter code


def reverse(inside: Inside, wanted: Sequence[str]) -> Program:
    """The forward pass followed by the marginals of the ``wanted`` scores, which are 0 in the padding."""
    source, flow_type = inside.source, cast(Summing, inside.semiring).sum_type

    def rate(rule: Rule) -> Load:
        """A cell's flow; for a sum, divided by its total once here rather than in every term."""
        return field(declared.target(rule), "flow", flow_type)

    def passed_on(use: declared.Use) -> Expr:
        flow: Expr = rate(use.rule)
        if declared.has_alternatives(use.rule):
            flow = inside.share(use.rule, use.term) * flow
        return reduction("sum", use.over, use.domain, substitute(flow, use.values))

    def gathered(cell: Load, into: Load, cells: Rule, context: Domain) -> list[Rule]:
        """Rules that add up the flow of each of ``cells``."""
        if cell is declared.RESULT:
            return [replace(cells, stores=((into, where(TOTAL.equals(-math.inf), 0, Const(1, flow_type))),))]
        flow: Expr = Const(0, flow_type)
        later, context = [], source.facts + context
        for use in declared.uses(source, cell, context):
            if entry := use.by_entry(context):
                columns, exists, rest = entry
                added = into + passed_on(rest).to(into.type)
                later.append(Rule(cells.cells + columns, cells.domain + exists, ((into, added),)))
            else:
                flow += passed_on(use)
        return [replace(cells, stores=((into, flow.to(into.type)),)), *later]

    def flow_rule(place: Placed) -> list[Rule]:
        rule = place.rule
        if not declared.has_factors(rule):
            return []
        rules = gathered(declared.target(rule), rate(rule), rule, place.domain)
        if declared.has_alternatives(rule):
            mass, flow = inside.mass(rule), rules.pop().stores[0][1] if len(rules) == 1 else rate(rule)
            inverse = where(mass.equals(0), 0, Const(1, flow_type) / mass)  # the division need not wait for the flow
            rules.append(replace(rule, stores=((rate(rule), flow * inverse),)))
        return rules

    def marginal_rules(scores: Table) -> list[Rule]:
        output = Table(f"{scores.name}_marginals", source.padded_shape(scores), inside.score_type, "output")
        cells, at = source.axes(output)
        domain = domains.within(at, output.shape)
        return gathered(Load(scores, at), Load(output, at), Rule(cells, domain, ()), domain)

    flows = map_rules(source.body, flow_rule, backwards=True)
    marginals = tuple(rule for scores in source.inputs if scores.name in wanted for rule in marginal_rules(scores))
    alarm = _alarm(inside) if inside.may_give_up and marginals else ()
    return replace(inside.program, body=inside.program.body + flows + alarm + marginals)


def _alarm(inside: Inside) -> tuple[Rule, ...]:
    """Give up on the sentence if a cell that does not lead to the result did, since its NaN flows back all the same.

    Such a NaN travels on until it reaches a cell that nothing reads, so only those need a look.
    """
    sums = []
    for place in inside.source.rules:
        ends = declared.dead_ends(inside.source, place) if declared.has_factors(place.rule) else []
        mantissa = inside.weight(declared.target(place.rule))["mantissa"]
        for domain in ends if len(ends) <= _MOST_PIECES else [place.domain]:
            sums.append(reduction("sum", (*place.steps, *place.rule.cells), domain, mantissa))
    if not sums:
        return ()
    probe = reduce(operator.add, sums)
    is_nan = where(probe.equals(probe), 0, Const(1, "int32")) > 0
    return (Rule((), (), ((TOTAL, Const(math.nan, "float64")),), guard=is_nan),)
