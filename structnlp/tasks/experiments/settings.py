"""Nested settings under the dotted keys that people type."""

from collections.abc import Mapping
from typing import Any


def flatten(settings: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Each value under its whole path.

    >>> flatten({"seed": 1, "data": {"train": "a.conllu"}})
    {'seed': 1, 'data.train': 'a.conllu'}
    """
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
