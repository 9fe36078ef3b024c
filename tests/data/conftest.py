import os
from pathlib import Path

import pytest

from structnlp.data import CORPORA, locate_corpus


@pytest.fixture
def local_corpus():
    """Locates a named corpus, and skips the test rather than download it."""

    def locate(name):
        folder, root = CORPORA[name].folder, os.environ.get("STRUCTNLP_DATA")
        if folder and not (root and Path(root, folder).is_dir()):
            pytest.skip(f"needs $STRUCTNLP_DATA/{folder}")
        return locate_corpus(name)

    return locate


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes, and gives the path."""

    def file(content, name="my file, a=b"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return file
