"""Where compiled kernels and downloaded corpora are kept."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("STRUCTNLP_CACHE") or platformdirs.user_cache_dir("structnlp")).expanduser()
