"""Sets of integer points given by affine constraints, decided by Fourier-Motzkin elimination.

A domain is a tuple of indices, none of which may be negative. Elimination reasons over the rationals and rounds each
new constraint, so "empty" and "implies" are always right when they say yes. A domain may also hold `Member`
constraints, which `project` and `is_empty` ignore and `simplify` keeps.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from structnlp.chart.indices import Index, Member, variable

Domain = tuple[Index, ...]

_NEVER = Index({}, -1)


def _tightest(constraints: Iterable[Index]) -> Domain:
    strongest: dict[tuple[tuple[str, int], ...], Index] = {}
    for constraint in constraints:
        if not constraint.terms:
            if constraint.constant < 0:
                return (_NEVER,)
            continue
        divisor = math.gcd(*constraint.terms.values())
        if divisor > 1:
            terms = {name: factor // divisor for name, factor in constraint.terms.items()}
            constraint = Index(terms, constraint.constant // divisor)
        key = tuple(constraint.terms.items())
        if key not in strongest or constraint.constant < strongest[key].constant:
            strongest[key] = constraint
    return tuple(strongest.values())


def _eliminate(domain: Domain, name: str) -> Domain:
    lower = [constraint for constraint in domain if constraint[name] > 0]
    upper = [constraint for constraint in domain if constraint[name] < 0]
    kept = [constraint for constraint in domain if not constraint[name]]
    for low in lower:
        for high in upper:
            kept.append(low + high if low[name] == -high[name] else low * -high[name] + high * low[name])
    return _tightest(kept)


def names_in(indices: Iterable[Index]) -> set[str]:
    return {name for index in indices for name in index.names}


def members(domain: Domain) -> tuple[Member, ...]:
    return tuple(constraint for constraint in domain if isinstance(constraint, Member))


def affine(domain: Domain) -> Domain:
    return tuple(constraint for constraint in domain if not isinstance(constraint, Member))


def project(domain: Domain, hidden: Iterable[str]) -> Domain:
    """The constraints on the other variables under which the hidden ones have a solution."""
    domain, left = _tightest(domain), set(hidden)
    while True:
        signs: dict[str, list[int]] = {}
        for constraint in domain:
            for name, factor in constraint.terms.items():
                if name in left:
                    signs.setdefault(name, [0, 0])[factor > 0] += 1
        if not signs:
            return domain
        domain = _eliminate(domain, min(signs, key=lambda name: signs[name][0] * signs[name][1]))


@lru_cache(maxsize=1 << 15)
def is_empty(domain: Domain) -> bool:
    return bool(project(domain, names_in(domain)))


def implies(domain: Domain, constraint: Index) -> bool:
    return constraint in domain or is_empty((*domain, -constraint - 1))


def simplify(domain: Domain, given: Domain) -> Domain:
    """Drop the constraints that follow from the rest and from ``given``."""
    kept = [constraint for constraint in _tightest(domain) if constraint not in given]
    for constraint in reversed(kept[:]):
        others = tuple(other for other in kept if other is not constraint)
        if implies(given + others, constraint):
            kept = list(others)
    return (*kept, *(member for member in dict.fromkeys(members(domain)) if member not in given))


def subtract(domain: Domain, removed: Domain) -> list[Domain]:
    """Disjoint domains that together hold the points of ``domain`` outside ``removed``, which is affine."""
    pieces = [(*domain, *removed[:position], -constraint - 1) for position, constraint in enumerate(removed)]
    return [piece for piece in pieces if not is_empty(piece)]


def substitute(domain: Domain, values: Mapping[str, Index]) -> Domain:
    return tuple(constraint.substitute(values) for constraint in domain)


def within(at: Sequence[Index], shape: Sequence[Index]) -> Domain:
    return tuple(bound for index, extent in zip(at, shape, strict=True) for bound in (index, extent - index - 1))


def solve(left: Sequence[Index], right: Sequence[Index], unknowns: Sequence[str]) -> tuple[dict[str, Index], Domain]:
    """Solve ``left == right`` for as many unknowns as possible, earlier ones first.

    Returns their values, and the equations that remain as a domain.
    """
    equations = [first - second for first, second in zip(left, right, strict=True)]
    solution: dict[str, Index] = {}
    for name in unknowns:
        pivot = next((equation for equation in equations if abs(equation[name]) == 1), None)
        if pivot is not None:
            found = {name: variable(name) - pivot * pivot[name]}
            equations = [equation.substitute(found) for equation in equations]
            solution = {known: value.substitute(found) for known, value in solution.items()} | found
    return solution, _tightest(side for equation in equations for side in (equation, -equation))


def match(
    left: Sequence[Index], right: Sequence[Index], unknowns: Sequence[str], domain: Domain, context: Domain
) -> tuple[dict[str, Index], Domain]:
    """Like `solve`, for unknowns that range over ``domain``, which is returned too, with their values put in.

    A row has one entry, so where ``context`` has an entry in the same row of a list, it tells the columns.
    """
    left, right, waiting = list(left), list(right), list(members(domain))
    while True:
        solution, remaining = solve(left, right, unknowns)
        same_rows = (
            (member, known)
            for member in waiting
            for known in members(context)
            if member.of == known.of
            if all(implies(context, side) for side in solve(substitute(member.row, solution), known.row, ())[1])
        )
        if not (pair := next(same_rows, None)):
            return solution, substitute((*affine(domain), *waiting), solution) + remaining
        left += pair[0].columns
        right += pair[1].columns
        waiting.remove(pair[0])


def constant_range(domain: Domain, name: str) -> tuple[int | None, int | None]:
    """The least and greatest value of a variable over a domain; None where it is unbounded."""
    bounds = project(domain, names_in(domain) - {name})
    if bounds == (_NEVER,):
        return 0, -1
    low = next((-bound.constant for bound in bounds if bound[name] > 0), None)
    high = next((bound.constant for bound in bounds if bound[name] < 0), None)
    return low, high
