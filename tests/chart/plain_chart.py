"""Runs a recurrence as ordinary Python on one sentence, and lists its derivations. It uses none of the compiler."""

from contextlib import contextmanager
from functools import reduce
from itertools import product
from operator import getitem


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


class Entries:
    def __init__(self, listed, rows, columns):
        self.found = []
        for row in product(*map(range, rows)):
            own = reduce(getitem, row, listed)
            if all(0 <= number < extent for number, extent in zip(own, columns, strict=True)):
                self.found.append((*row, *own))

    def each(self, *at):
        for entry in self.found:
            if all(isinstance(index, str) or index == own for index, own in zip(at, entry, strict=True)):
                named = tuple(own for index, own in zip(at, entry, strict=True) if isinstance(index, str))
                yield named[0] if len(named) == 1 else named

    def has(self, *at):
        return at in self.found


class PlainChart:
    """``numbers`` holds each length and size, and each list as nested lists."""

    one, zero = Derivations([()]), Derivations()

    def __init__(self, **numbers):
        self.length = self.size = self.list = numbers.__getitem__
        self.conditions, self.shapes = [], {}

    def scores(self, name, *shape, key=None):
        self.shapes[name] = shape
        return Scores(name)

    def entries(self, name, *rows, columns):
        return Entries(self.list(name), rows, columns)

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
