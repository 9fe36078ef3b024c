"""The examples of docs/search.md and of the searches' docstrings run."""

import doctest

import pytest
from test_examples import run_page

from structnlp.search import autoregressive, chain


@pytest.mark.parametrize("module", [autoregressive, chain])
def test_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_the_page(monkeypatch):
    monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")
    assert run_page("docs/search.md")["tags"].shape == (4, 8, 20)
