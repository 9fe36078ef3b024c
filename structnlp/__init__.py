"""Structured prediction for NLP in PyTorch.

Names are imported on first use, so that the command line answers without loading torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from structnlp import chart as chart
    from structnlp import nn as nn
    from structnlp.structures.chain import LinearChain as LinearChain
    from structnlp.structures.dependency import DependencyTree as DependencyTree
    from structnlp.structures.structure import Structure as Structure
    from structnlp.tasks.storage import load as load

_MODULES = ("chart", "nn")
_HOMES = {
    "DependencyTree": "structures.dependency",
    "LinearChain": "structures.chain",
    "Structure": "structures.structure",
    "load": "tasks.storage",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted([*_MODULES, *_HOMES])
