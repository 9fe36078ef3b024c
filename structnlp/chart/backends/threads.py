"""Runs a compiled function on several threads at once.

Torch's OpenMP threads spin for a while after each operation, so a pool of our own would fight them for the cores.
Borrowing them also makes `torch.set_num_threads` apply.
"""

from __future__ import annotations

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from structnlp.process import FIRST_PROCESS

_Function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
if _openmp_parallel:
    _openmp_parallel.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    _openmp_parallel.restype = None


def available() -> int:
    """A forked child has lost its parent's threads, and would wait for them for ever."""
    return torch.get_num_threads() if os.getpid() == FIRST_PROCESS else 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="structnlp")


def run(function: int, argument: int, threads: int) -> None:
    """Call the C function at an address once on each of at least ``threads`` threads, and wait for them all."""
    if threads == 1:
        _Function(function)(argument)
    elif _openmp_parallel:
        _openmp_parallel(function, argument, available(), 0)  # a smaller team would make OpenMP end its other threads
    else:
        calls = [_pool(available()).submit(_Function(function), argument) for _ in range(threads)]
        for call in calls:
            call.result()
