"""Refuse a mistyped key or a value of the wrong kind before any work is done."""

import math
import re
from collections.abc import Collection, Mapping
from inspect import signature
from itertools import product
from typing import Any

from hydra.errors import ConfigCompositionException
from pytorch_lightning import Trainer

from structnlp.errors import InputError
from structnlp.tasks.experiments.catalogue import compose, default_settings, groups, suggestion
from structnlp.tasks.experiments.overrides import PATHS
from structnlp.tasks.experiments.settings import flatten

_TRAINER_TYPES = {f"trainer.{name}": str(type_.annotation) for name, type_ in signature(Trainer).parameters.items()}


def possible_defaults(experiment: str, overrides: Mapping[str, str]) -> list[dict[str, Any]]:
    """The default settings under each combination of learner and encoder that the overrides choose or sweep over."""
    options = []
    for group, known in groups().items():
        if group in overrides:
            choices = [choice.strip("'\" ") for choice in overrides[group].split(",")]
            for choice in set(choices) - set(known):
                hint = suggestion(choice, known, f"expected one of {', '.join(known)}")
                raise InputError(f"there is no {group} {choice!r}; {hint}")
            options.append([f"{group}={choice}" for choice in choices])
    try:
        return [default_settings(experiment, chosen) for chosen in product(*options)]
    except ConfigCompositionException as error:
        chosen = compose(experiment, with_hydra=True).hydra.runtime.choices
        lacking = [group for group in groups() if group in overrides and group not in chosen]
        raise InputError(f"{experiment} has no {' or '.join(lacking)}" if lacking else str(error)) from error


def check_keys(keys: Collection[str], defaults: Mapping[str, Any]) -> None:
    known = {*flatten(defaults), *groups(), *_TRAINER_TYPES}
    for key in keys:
        if key.startswith("model.") and "model._target_" in keys:  # a user's own model has its own settings
            continue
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
        if key.startswith("trainer.") or key not in values or value is default:
            continue
        if default == "auto" and key != "data.format":  # what else it may be is for its user to say
            is_valid = isinstance(value, str | bool) or (type(value) in (int, float) and 0 <= value < math.inf)
            expected = "auto, or a value in its place that is not negative"
        elif isinstance(default, list):
            is_valid, expected = isinstance(value, list | str), "a list"
        elif isinstance(default, bool):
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
