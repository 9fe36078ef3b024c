"""What can be asked of a recurrence, and the transforms that turn each question into a program."""

from __future__ import annotations

from typing import NamedTuple

from structnlp.chart.form import Program, Type
from structnlp.chart.recurrences import program_of
from structnlp.chart.semirings import Max, Summing
from structnlp.chart.transforms import schedule
from structnlp.chart.transforms.backtrace import backtrace
from structnlp.chart.transforms.blocked import BlockedInside, find_labels
from structnlp.chart.transforms.inside import Inside
from structnlp.chart.transforms.reverse import reverse
from structnlp.chart.transforms.tangent import tangent


class Query(NamedTuple):
    """A program's outputs are the total, then one for each of the ``wanted`` scores.

    Kind ``"sum"`` gives log Z and marginals; with directions for the scores in ``along``, the rate at which the
    marginals change. Kind ``"max"`` gives the best score and the choices of the best structure.
    """

    recurrence: str
    kind: str
    wanted: tuple[str, ...] = ()
    along: tuple[str, ...] = ()


def lower(query: Query, score_type: Type, summing: Summing | None, *, copies_scores: bool) -> Program:
    """The scheduled program for a query, with sums held as ``summing`` holds them, or else in blocks."""
    source = program_of(query.recurrence)
    if query.kind == "max":
        program = backtrace(Inside(source, Max(), score_type), query.wanted)
    else:
        inside = Inside(source, summing, score_type) if summing else BlockedInside(source, score_type)
        program = schedule.factor_out(reverse(inside, query.wanted))
    program = schedule.vectorise(schedule.prune(schedule.fuse(schedule.prune(program))))
    if copies_scores:
        program = schedule.stage(program)
    return schedule.prune(tangent(program, query.along)) if query.along else program


def suits_blocks(query: Query) -> bool:
    return query.kind != "max" and find_labels(program_of(query.recurrence)) is not None


def runs_deep(query: Query) -> bool:
    """Whether the chart is linear in the length, so that it may take 100,000 steps and float32 sums would drift."""
    source = program_of(query.recurrence)
    return all(
        sum(not extent.terms.keys().isdisjoint(source.lengths) for extent in table.shape) <= 1
        for table in source.written("chart")
    )
