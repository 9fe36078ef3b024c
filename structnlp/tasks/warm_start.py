"""Start a model from a trained one, on data that may bring new words and labels."""

from dataclasses import replace
from typing import Any

from structnlp.data import Vocabulary
from structnlp.errors import InputError
from structnlp.tasks.blueprint import Blueprint
from structnlp.tasks.model import Model
from structnlp.tasks.storage import load_with_blueprint


def warm_start(folder: str, blueprint: Blueprint) -> tuple[Model, Blueprint]:
    """The model in ``folder``, with its vocabularies extended by the blueprint's and fresh weights for what is new."""
    trained, old = load_with_blueprint(folder)
    if old.experiment != blueprint.experiment:
        raise InputError(f"init is a {old.experiment} model; expected {blueprint.experiment}", folder)
    if (old.settings.get("scheme") is None) != (blueprint.settings.get("scheme") is None):
        raise InputError("of the init model and the training data, one has span tags and the other has not", folder)
    vocabularies = {
        name: Vocabulary(dict.fromkeys([*known, *blueprint.vocabularies[name]]), known.unknown)
        for name, known in old.vocabularies.items()
    }
    blueprint = replace(blueprint, settings=_with_sizes_of(old.settings, blueprint.settings), vocabularies=vocabularies)
    model = blueprint.build()
    weights = model.state_dict()
    for name, value in trained.state_dict().items():
        if name in weights:  # a loss that is now turned off has no layer
            weights[name][tuple(map(slice, value.shape))] = value  # new items come last on every axis
    return model, blueprint


def _with_sizes_of(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The new settings, except those that fix the shapes of the weights."""
    settings = dict(new)
    for name, value in old.items():
        if isinstance(value, dict):
            settings[name] = _with_sizes_of(value, new[name])
        elif name == "layers" or name.endswith("_size"):
            settings[name] = value
    return settings
