# mypy: disable-error-code="call-arg"
"""Compiles loops over arrays with numba, and keeps the machine code beside the charts' kernels."""

import ast
import ctypes
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numba

from structnlp.chart.backends import lanes, threads
from structnlp.chart.backends.cache import folder

_STREAM_LEAD = lanes.PREFETCH_BYTES // 8
_PACKAGE = Path(__file__).resolve().parents[1]

inlined: Any = numba.njit(inline="always")  # for the inner loops of compiled functions
# For functions that allocate nothing. Counting references to many arrays would take most of their time.
helper: Any = numba.extending.register_jitable(_nrt=False, error_model="numpy")


def compiled(function: Callable[..., Any]) -> Any:
    """The function runs without the GIL. It is compiled anew when its file changes, or one that it builds on."""
    own_folder = folder() / digest_of_imports(Path(function.__code__.co_filename).resolve())
    with mock.patch.object(numba.config, "CACHE_DIR", str(own_folder)):
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


@cache
def digest_of_imports(file: Path, through_all: bool = False) -> str:
    """Of the package's files that this one imports, and so on through those that compile loops, or through all.

    numba watches only a function's own file, though the machine code holds others' helpers and constants too.
    """
    found, waiting = {file}, [file]
    while waiting:
        for other in set(_imported_files(waiting.pop())) - found:
            found.add(other)
            if through_all or b"structnlp.nn.jit import" in other.read_bytes():
                waiting.append(other)
    return hashlib.sha256(b"".join(other.read_bytes() for other in sorted(found - {file}))).hexdigest()[:16]


@cache
def _imported_files(file: Path) -> list[Path]:
    modules = (name.split(".") for name in _imported_names(ast.parse(file.read_bytes())))
    files = (_PACKAGE.joinpath(*parts).with_suffix(".py") for top, *parts in modules if top == _PACKAGE.name and parts)
    return [each for each in files if each.is_file()]


def _imported_names(module: ast.Module) -> Iterator[str]:
    for statement in module.body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            yield statement.module
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)


def in_pieces(task: Callable[[slice], None], count: int, piece: int) -> None:
    """Call ``task`` on slices that cover ``range(count)``, on torch's threads if there are several of both."""
    pieces, errors = iter([slice(first, first + piece) for first in range(0, count, piece)]), []

    def work(_: int = 0) -> None:
        try:
            for own in pieces:
                task(own)
        except BaseException as error:  # it cannot pass through the threads' C code
            errors.append(error)

    if (workers := min(threads.available(), -(-count // piece))) > 1:
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(work)
        # Not ctypes.cast, whose reference cycle would keep the task's arrays until the next garbage collection.
        threads.run(ctypes.c_void_p.from_address(ctypes.addressof(callback)).value or 0, 0, workers)
    else:
        work()
    if errors:
        raise errors[0]


@numba.extending.register_jitable
def prefetch_entry(table: Any, offset: int) -> None:
    """Ask for one 8-byte entry. `lanes.prefetch` serves streams, and asks for what lies further on."""
    lanes.prefetch(table, offset - _STREAM_LEAD)
