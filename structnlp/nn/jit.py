"""Compiles loops over arrays with numba, and keeps the machine code beside the charts' kernels."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numba

from structnlp.chart.backends.cache import folder


def compiled(function: Callable[..., Any]) -> Any:
    """The function runs without the GIL. It may call only compiled functions of its own file, whose edits numba sees."""
    with mock.patch.object(numba.config, "CACHE_DIR", str(folder())):
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
