"""Refuse a mistyped key or a value of the wrong kind before any work is done."""

import math
import re
from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any

from pytorch_lightning import Trainer

from structnlp.errors import InputError
from structnlp.tasks.experiments.catalogue import CONFIGS, suggestion
from structnlp.tasks.experiments.overrides import PATHS
from structnlp.tasks.experiments.settings import flatten

_TRAINER_TYPES = {f"trainer.{name}": str(type_.annotation) for name, type_ in signature(Trainer).parameters.items()}


def check_keys(keys: Iterable[str], defaults: Mapping[str, Any]) -> None:
    groups = [path.name for path in CONFIGS.iterdir() if path.is_dir() and path.name != "experiment"]
    known = {*flatten(defaults), *groups, *_TRAINER_TYPES}
    for key in keys:
        is_in_trainer_argument = ".".join(key.split(".")[:2]) in _TRAINER_TYPES  # such as trainer.logger._target_
        if key not in known and not is_in_trainer_argument and not key.startswith(("hydra.", "hydra/")):
            same_name = [name for name in sorted(known) if name.endswith(f".{key}")]
            hint = suggestion(key, known, "`structnlp config` prints the keys")
            raise InputError(f"there is no setting {key}; {f'did you mean {same_name[0]}?' if same_name else hint}")


def check_values(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Each value must be of its default's kind. Lightning checks the ranges of its own arguments."""
    values = flatten(config)
    for key, annotation in _TRAINER_TYPES.items():
        if isinstance(values.get(key), str) and not re.search("str|Literal", annotation):
            raise InputError(f"{key} is {values[key]!r}; expected {annotation.replace('typing.', '')}")
    for key, default in flatten(defaults).items():
        value: Any = values.get(key)
        if key.startswith("trainer.") or (value is None and default is None):
            continue
        if isinstance(default, bool):
            is_valid, expected = isinstance(value, bool), "true or false"
        elif isinstance(default, int):
            is_valid, expected = type(value) is int and 0 <= value < 2**63, "a whole number, 0 or more"
        elif isinstance(default, float):
            is_valid, expected = type(value) in (int, float) and 0 <= value < math.inf, "a number, 0 or more"
        elif key in PATHS:
            is_valid, expected = isinstance(value, str), "one path"
        else:
            is_valid, expected = isinstance(value, str) or (key == "data.label" and type(value) is int), "a name"
        if not is_valid:
            raise InputError(f"{key} is {value!r}; expected {expected}")
