"""Start a model from a trained one, on data that may bring new words and labels."""

import logging
from dataclasses import replace
from typing import Any

from structnlp.data import Vocabulary
from structnlp.errors import InputError
from structnlp.tasks.blueprint import Blueprint
from structnlp.tasks.encoders import is_transformer
from structnlp.tasks.model import Model
from structnlp.tasks.self_trained import SelfTrained
from structnlp.tasks.storage import load_with_blueprint

_log = logging.getLogger(__name__)


def warm_start(folder: str, blueprint: Blueprint) -> tuple[Model, Blueprint]:
    """The model in ``folder``, and the blueprint of one that has room for both its vocabularies and the new ones."""
    trained, old = load_with_blueprint(folder, code=blueprint.code)
    if isinstance(trained, SelfTrained) and old.experiment.split("/")[0] == blueprint.experiment.split("/")[0]:
        return trained, blueprint
    if old.experiment != blueprint.experiment:
        raise InputError(f"init is a {old.experiment} model; expected {blueprint.experiment}", folder)
    if (old.settings.get("scheme") is None) != (blueprint.settings.get("scheme") is None):
        raise InputError("of the init model and the training data, one has span tags and the other has not", folder)
    old_encoder, new_encoder = (each.settings.get("encoder", {}) for each in (old, blueprint))
    if is_transformer(old_encoder) != is_transformer(new_encoder):
        kind = "transformer" if is_transformer(old_encoder) else "lstm"
        raise InputError(f"init has another kind of encoder; add encoder={kind}", folder)
    known, asked = _features(old.settings), _features(blueprint.settings)
    if lacking := sorted(known - asked):
        cause = f"init has {lacking[0]}, and this run has not"
        raise InputError(f"{cause}; a linear model goes on with the same templates and input columns", folder)
    if added := sorted(asked - known):
        _log.warning("The model keeps the features of init, and so goes without %s", added[0])
    settings = _with_shapes_of(old.settings, blueprint.settings)
    vocabularies = {
        name: Vocabulary(dict.fromkeys([*known, *blueprint.vocabularies.get(name, ())]), known.unknown)
        for name, known in old.vocabularies.items()
    }
    return trained, replace(blueprint, settings=settings, vocabularies=blueprint.vocabularies | vocabularies)


def _features(settings: dict[str, Any]) -> set[str]:
    columns, templates = settings.get("columns_json", {}), settings.get("templates_json", {})
    return {
        *["a feature function"] * bool(settings.get("feature_function")),
        *(f"the input column {name}" for name in columns.get("names", ())),
        *(f"a tagger for {name}" for name in columns.get("tagged", ())),
        *(f"{text!r} in model.{name}" for name, texts in templates.items() for text in texts),
    }


def _with_shapes_of(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The new settings, except those that fix the shapes of the weights or what they were trained from."""
    settings = dict(new)
    for name, value in old.items():
        if name in ("layers", "name", "tag_column") or name.endswith(("_size", "_json")):
            settings[name] = value
        elif isinstance(value, dict):
            settings[name] = _with_shapes_of(value, new[name])
    return settings
