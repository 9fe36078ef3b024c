"""The examples of docs/migrating.md run."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=lambda code: len(code))
def test_example_runs(example, monkeypatch):
    monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")
    exec(example, {"__name__": __name__})
