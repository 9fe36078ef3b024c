"""Prints a program as Triton kernels.

The sweeps run as one Triton program per sentence, on tiles of terms by cells, with a barrier wherever a rule reads what
another wrote. Large rules before and after them depend on no neighbour, so they get kernels with more programs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile

from structnlp.chart import domains
from structnlp.chart.backends.printer import Printer, Tile, conjunction, indent
from structnlp.chart.domains import Domain
from structnlp.chart.form import (
    Const,
    Load,
    Placed,
    Program,
    Reduce,
    Rule,
    Statement,
    Sweep,
    Table,
    Type,
    padded,
    placed_rules,
    walk,
)
from structnlp.chart.indices import Index, as_index, variable
from structnlp.chart.transforms.inside import TOTAL

WARP = 32
ROWS, COLUMNS = 0, 1
_FUNCTIONS = {
    "round": "nearest_integer",
    "exp2_small": "tl.exp2",
    "scale": "scale",
    "exponent": "exponent",
    "hash": "mix",
    "exponential": "exponential",
}
_HELPERS = """
@triton.jit
def nearest_integer(x):
    return tl.floor(x + 0.5)

@triton.jit
def scale(x, power):
    return x * ((power.to(tl.int32) + 1023).to(tl.int64) << 52).to(tl.float64, bitcast=True)

@triton.jit
def exponent(x):
    return ((x.to(tl.int64, bitcast=True) >> 52).to(tl.int32) - 1023).to(tl.float64)

@triton.jit
def mix(state, number):
    bits = state.to(tl.uint32, bitcast=True) + number.to(tl.uint32, bitcast=True) * 0x61C88647
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    return (bits ^ (bits >> 15)).to(tl.int32, bitcast=True)

@triton.jit
def exponential(state):
    return -tl.log(((state.to(tl.uint32, bitcast=True) >> 8) | 1).to(tl.float32) / 16777216)
"""


@dataclass(frozen=True)
class Tuning:
    """Tile sizes for loops as long as a sentence, which must not depend on its length, and limits for all tiles."""

    columns: int = 64
    rows: int = 16
    per_thread: int = 8
    most_warps: int = 16
    spread_warps: int = 4


@dataclass(frozen=True)
class Launch:
    name: str
    body: tuple[Statement, ...]
    is_spread: bool
    warps: int


def _sums(rule: Rule) -> list[Reduce]:
    return [expr for expr in walk(rule.values) if isinstance(expr, Reduce) and expr.over]


def _stands_alone(statement: Statement, role: str, tables: str) -> bool:
    if isinstance(statement, Sweep) or statement.is_sparse or not statement.cells:
        return False
    return all(table.role == role for table in getattr(statement, tables))


class TritonPrinter(Printer):
    """``ceilings`` holds a power of two above each size that is small enough to be worth compiling for."""

    reserved = frozenset(
        {"tl", "triton", "sentence", "charts", "chart_bytes", "free", "size", "part", "parts", *_FUNCTIONS.values()}
    )
    library = "tl."
    branches = False
    hoists = True

    def __init__(self, program: Program, ceilings: Mapping[str, int], tuning: Tuning, is_retry: bool) -> None:
        self._is_retry = is_retry
        self._ceilings = tuple(ceiling - variable(name) for name, ceiling in ceilings.items())
        super().__init__(program, self._ceilings)
        self._tuning = tuning
        self._written: set[Table] = set()  # since the last barrier
        self._read: set[Table] = set()
        self._spreads_next_loop = False
        self.launches = self._plan()

    def _plan(self) -> list[Launch]:
        body = self.program.body
        first = tuple(takewhile(lambda statement: _stands_alone(statement, "input", "reads"), body))
        if not any(len(place.rule.cells) > 1 and _sums(place.rule) for place in placed_rules(first)):
            first = ()
        last = tuple(takewhile(lambda statement: _stands_alone(statement, "output", "writes"), reversed(body)))[::-1]
        if self._is_retry:  # it is rarely needed, so it should cost a single launch
            first = last = ()
        middle = body[len(first) : len(body) - len(last)]
        largest = max((self._terms_at_once(place) for place in placed_rules(middle) if place.sweeps), default=0)
        warps = min(max(largest // (WARP * self._tuning.per_thread), 1), self._tuning.most_warps)
        launches = [
            Launch("prepare", first, True, self._tuning.spread_warps),
            Launch("sweep", middle, False, warps),
            Launch("finish", last, True, self._tuning.spread_warps),
        ]
        return [launch for launch in launches if launch.body]

    def _terms_at_once(self, place: Placed) -> int:
        context = self.program.facts + self._ceilings + place.domain
        columns = self._width(place.rule.cells[-1], context, self._tuning.columns) if place.rule.cells else 1
        rows = (self._width(each.over[-1], context + each.domain, self._tuning.rows) for each in _sums(place.rule))
        return columns * max(rows, default=1)

    @staticmethod
    def _width(name: str, domain: Domain, otherwise: int) -> int:
        low, high = domains.constant_range(domain, name)
        return otherwise if low is None or high is None else 1 << max(high - low, 0).bit_length()

    def parameters(self) -> dict[str, str]:
        """Every kernel's parameters with their Triton types, in the order of `Batch.arguments`."""
        pointers = {"float32": "*fp32", "float64": "*fp64", "int64": "*i64"}
        found = {"charts": "*i8", "chart_bytes": "i64"} | {
            str(self.sizes[name]): "i32" for name in self.program.extents
        }
        for name in self.program.lengths:
            found[self.identifier(("lengths", name), f"{name}_of")] = "*i64"
            found[self.identifier(("given", name), f"{name}_is_given")] = "i32"
        for table in self.program.inputs:
            found[self.table(table)] = pointers[table.type]
            found[self.identifier((table, "batch"), f"{table.name}_batch_stride")] = "i64"
            found |= dict.fromkeys(self.strides(table), "i32")
        return found | {self.table(table): pointers[table.type] for table in self.program.outputs}

    def source(self) -> str:
        parameters = self.parameters()
        signature = ", ".join(name if "*" in kind else f"{name}: tl.int{kind[1:]}" for name, kind in parameters.items())
        # Without this, Triton would compile again for each length that is 1 or a multiple of 16.
        decorator = f"@triton.jit(do_not_specialize={list(parameters)})"
        lines = [
            f'"""{self.program.name}"""',
            "import triton",
            "import triton.language as tl",
            _HELPERS,
            *self.size_function(),
        ]
        known = self.known
        for self._launch in self.launches:
            self.scopes[0].lines, self.scopes[0].known = self._addresses(), known
            self._written, self._read = set(), set()
            self.statements(self._launch.body, self.sizes)
            lines += ["", decorator, f"def {self._launch.name}({signature}):", *indent(self.scopes[0].lines)]
        return "\n".join([*lines, ""])

    def _addresses(self) -> list[str]:
        program = self.program
        lines = ["sentence = tl.program_id(0).to(tl.int64)", "part, parts = tl.program_id(1), tl.num_programs(1)"]
        for name in program.lengths:
            longest, lengths, given = (
                self.sizes[padded(name)],
                *(self.identifier((key, name), "") for key in ("lengths", "given")),
            )
            length = f"tl.load({lengths} + sentence, mask={given} != 0, other={longest})"
            lines.append(f"{self.sizes[name]} = tl.minimum(tl.maximum({length}, 0), {longest}).to(tl.int32)")
        lines += [
            f"{self.table(table)} += sentence * {self.identifier((table, 'batch'), '')}" for table in program.inputs
        ]
        outputs, tables = program.outputs, program.written("chart")
        lines += self.stride_lines(outputs + tables)
        lines += [f"{self.table(table)} += sentence * {self.entries(table)}" for table in outputs]
        if self._is_retry:
            earlier = f"tl.load({self.table(TOTAL.table)})"
            lines += [f"if {earlier} == {earlier}:", "    return", "tl.debug_barrier()"]
        lines.append("free = charts + sentence * chart_bytes")
        for table in tables:
            lines.append(f"{self.table(table)} = free.to(tl.pointer_type(tl.{table.type}))")
            lines.append(f"free += {self.table_bytes(table, f'tl.cast({self.entries(table)}, tl.int64)')}")
        return lines

    # Tiles.

    @property
    def _largest_tile(self) -> int:
        return self._launch.warps * WARP * self._tuning.per_thread

    def tiles_for_cells(self, rule: Rule, domain: Domain) -> dict[str, Tile]:
        self._spreads_next_loop = self._launch.is_spread
        if not rule.cells:
            self._columns = 1
            return {}
        self._columns = min(self._width(rule.cells[-1], self.known + domain, self._tuning.columns), self._largest_tile)
        tiles = {rule.cells[-1]: Tile(self._columns, COLUMNS)}
        if len(rule.cells) > 1 and not _sums(rule):
            tiles[rule.cells[-2]] = self._row_tile(rule.cells[-2], domain)
        return tiles

    def tiles_for_sum(self, reduce: Reduce) -> dict[str, Tile]:
        return {name: self._row_tile(name, self._live + reduce.domain) for name in reduce.over[-1:]}

    def _row_tile(self, name: str, domain: Domain) -> Tile:
        room = self._largest_tile // self._columns
        usual = self._tuning.rows * self._tuning.columns // self._columns
        return Tile(min(self._width(name, self.known + domain, usual), room), ROWS)

    def fits_one_tile(self, name: str, tile: Tile, bounds: Domain) -> Index | None:
        low, high = domains.constant_range(bounds, name)
        fits = low is not None and high is not None and high - low < tile.size
        return as_index(low or 0) if fits and not self._spreads_next_loop else None

    def tile_values(self, first: str, tile: Tile) -> str:
        values = f"tl.arange(0, {tile.size})[{':, None' if tile.axis == ROWS else 'None, :'}]"
        return values if first == "0" else f"{first} + {values}"

    def _shape(self, tiles: Sequence[Tile]) -> tuple[int, ...]:
        return tuple(max((tile.size for tile in tiles if tile.axis == axis), default=1) for axis in (ROWS, COLUMNS))

    # Control.

    def loop_lines(self, name: str, low: str, high: str, step: int) -> tuple[list[str], list[str]]:
        stride = str(step)
        if self._spreads_next_loop:
            low, stride, self._spreads_next_loop = f"{low} + part * {step}", f"parts * {step}", False
        return super().loop_lines(name, low, high, step)[0], [f"{name} += {stride}"]

    def guard(self, stack: ExitStack, condition: str, mask: list[str]) -> list[str]:
        if _sums(self.current_rule):
            passes = f"tl.where({conjunction([condition, *mask])}, 1, {self._zeros()})"
            stack.enter_context(self.block([f"if tl.max({passes}) > 0:"]))
        return [condition]

    def before(self, statement: Statement) -> None:
        if isinstance(statement, Sweep):
            self.after_round()
            return
        if self._written & (statement.reads | statement.writes) or self._read & statement.writes:
            self.after_round()
        if not self._launch.is_spread:
            self._written |= statement.writes
            self._read |= statement.reads

    def after_round(self) -> None:
        if self._written:
            self.emit("tl.debug_barrier()")
        self._written, self._read = set(), set()

    # Spelling.

    def floor_divide(self, text: str, divisor: int) -> str:
        return f"({text} - tl.where({text} < 0, {divisor - 1}, 0)) // {divisor}"  # Triton rounds towards zero

    def operation(self, name: str, args: list[str], result: Type) -> str:
        if name == "cast":
            return f"tl.cast({args[0]}, tl.{result})"
        return f"{_FUNCTIONS.get(name, f'tl.{name}')}({', '.join(args)})"

    def constant(self, text: str, its_type: Type) -> str:
        number = f'float("{text}")' if text.lstrip("-") in ("inf", "nan") else text
        return f"tl.full((), {number}, tl.{its_type})"

    def accumulator(self, start: Const, tiles: Sequence[Tile]) -> str:
        return self.value(start).replace("()", str(self._shape(tiles)), 1)

    def fold(self, kind: str, value: str) -> str:
        return f"tl.{kind}({value}, 0, keep_dims=True)"

    def load(self, cell: Load) -> str:
        mask = "".join(f", mask={mask}, other=0" for mask in self.load_mask(cell))
        return f"tl.load({self.table(cell.table)} + ({self.offset(cell)}){mask})"

    def _zeros(self) -> str:
        return f"tl.zeros({self._shape([*filter(None, map(self.tile_of, self.cell_tiles))])}, tl.int32)"

    def store(self, cell: Load, value: str, mask: list[str]) -> str:
        address = f"{self.table(cell.table)} + ({self.offset(cell)})"
        if not self.cell_tiles or not cell.variables >= set(self.cell_tiles):
            address += f" + {self._zeros()}"
        return f"tl.store({address}, {value}{f', mask={conjunction(mask)}' if mask else ''})"
