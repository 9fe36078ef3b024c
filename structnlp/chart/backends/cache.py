"""Where generated kernels are kept. They are files named by their hash, so numba's and Triton's own caches apply."""

from __future__ import annotations

import atexit
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from structnlp.paths import cache_root
from structnlp.sources import digest_of_imports


def folder() -> Path:
    """``$STRUCTNLP_CACHE`` or the user's cache; where that cannot be written, a folder that ends with the process."""
    path = cache_root() / "kernels"
    with suppress(OSError):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
        return path.resolve()
    return _temporary_folder()


@cache
def _temporary_folder() -> Path:
    path = tempfile.mkdtemp(prefix="structnlp-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


def import_source(source: str) -> ModuleType:
    """Run generated code as a module. Its name covers its imports, since numba watches only a function's own file."""
    name = "structnlp_kernel_" + hashlib.sha256((source + digest_of_imports(source)).encode()).hexdigest()[:24]
    path = folder() / f"{name}.py"
    if not path.exists() or path.read_bytes() != source.encode():
        # Processes may share the cache, so the file appears whole or not at all.
        draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        draft.write_bytes(source.encode())
        draft.replace(path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
