"""The examples of docs/migrating.md and of the adapters' docstrings run."""

import doctest
import re
from pathlib import Path

import pytest

from structnlp.interop import torchcrf
from structnlp.interop.torch_struct import chains

PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=lambda code: len(code))
def test_example_runs(example, monkeypatch):
    monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")
    exec(example, {"__name__": __name__})


@pytest.mark.parametrize("module", [chains, torchcrf])
def test_docstrings(module, monkeypatch):
    monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")
    failed, tried = doctest.testmod(module)
    assert tried and not failed
