# mypy: disable-error-code="call-arg"
"""Compiles loops over arrays with numba, and keeps the machine code beside the charts' kernels."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numba

from structnlp.chart.backends import lanes
from structnlp.chart.backends.cache import folder

_STREAM_LEAD = lanes._PREFETCH_BYTES // 8

inlined: Any = numba.njit(inline="always")  # for the inner loops of a compiled function of the same file


def compiled(function: Callable[..., Any]) -> Any:
    """The function runs without the GIL. numba compiles it anew only when its own file changes."""
    with mock.patch.object(numba.config, "CACHE_DIR", str(folder())):
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


@numba.extending.register_jitable
def prefetch_entry(table: Any, offset: int) -> None:
    """Ask for one 8-byte entry. `lanes.prefetch` serves streams, and asks for what lies further on."""
    lanes.prefetch(table, offset - _STREAM_LEAD)
