"""Runs a recurrence as ordinary Python on one sentence, and lists its derivations. It uses none of the compiler."""

from contextlib import contextmanager
from itertools import product


class Derivations:
    """Each derivation is a tuple of the parts that it takes."""

    def __init__(self, found=()):
        self.found = list(found)

    def __add__(self, other):
        return Derivations(self.found + other.found)

    def __mul__(self, other):
        return Derivations(first + second for first, second in product(self.found, other.found))

    def where(self, condition):
        return self if condition else Derivations()


class Scores:
    def __init__(self, name):
        self.name = name

    def __getitem__(self, at):
        return Derivations([((self.name, at if isinstance(at, tuple) else (at,)),)])


class Cells:
    def __init__(self, chart):
        self.chart, self.cells = chart, {}

    def __getitem__(self, at):
        return self.cells.get(at, Derivations())

    def __setitem__(self, at, value):
        if all(self.chart.conditions):
            self.cells[at] = value


class PlainChart:
    one, zero = Derivations([()]), Derivations()

    def __init__(self, **numbers):
        self.length = self.size = numbers.__getitem__
        self.conditions, self.shapes = [], {}

    def scores(self, name, *shape, key=None):
        self.shapes[name] = shape
        return Scores(name)

    def table(self, *_, layout=None):
        return Cells(self)

    def each(self, name, *bounds):
        return range(*bounds)

    span_table, steps = table, each

    def spans(self, positions):
        return [(i, i + width) for width in range(1, positions) for i in range(positions - width)]

    def sum(self, terms):
        return sum(terms, self.zero)

    @contextmanager
    def when(self, condition):
        self.conditions.append(condition)
        yield
        self.conditions.pop()
