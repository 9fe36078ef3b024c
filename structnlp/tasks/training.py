"""One training run, from its settings to a stored model."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from structnlp.errors import InputError
from structnlp.tasks import storage
from structnlp.tasks.blueprint import Blueprint, Code, code_name, import_code, model_class
from structnlp.tasks.experiments.settings import flatten
from structnlp.tasks.fitting import Fitting
from structnlp.tasks.model import Model, Stage
from structnlp.tasks.run_folder import RunFolder
from structnlp.tasks.splits import Dataset, read_dataset
from structnlp.tasks.trainer import usual_failures
from structnlp.tasks.warm_start import warm_start

_log = logging.getLogger(__name__)

# These may change between a run and its resumption. The data's paths may too, as the sentences are compared instead.
_INCIDENTAL = {"output", "overwrite", "data.name", "data.train", "data.dev", "data.test", "trainer.enable_progress_bar"}
_SHARED_WITH_STAGES = {
    *("accelerator", "devices", "num_nodes", "strategy", "plugins", "precision"),
    *("enable_progress_bar", "enable_model_summary", "enable_checkpointing"),
}
_STAGE_BATCH_WORDS = 1_000


def train(experiment: str, config: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Train, store the weights that did best on the dev set in ``config["output"]``, and give their scores by split."""
    folder = RunFolder(Path(config["output"]).expanduser(), config["overwrite"])
    asked = {key: config[key] for key in ["encoder"] if key in config} | config.get("model", {})
    code = import_code(code_name(asked))
    dataset = read_dataset(config["data"], model_class(experiment, asked, code))
    model, blueprint = _initial_model(experiment, config, dataset, asked, code)
    for sentence in dataset.dev + dataset.test:
        model.compare(sentence, sentence)  # raises now if an annotation cannot be scored
    stages = {}
    for stage in model.stages():
        checkpoint = folder.checkpoint(stage.name)
        table = checkpoint.with_suffix(".csv")
        stages[stage.name] = Fitting(stage.model, _stage_config(config, stage), folder, checkpoint, table)
        stage.model.requires_grad_(False)
    fitting = Fitting(model, config, folder, folder.checkpoint(), folder.metrics)

    identity = {key: value for key, value in flatten(config).items() if key not in _INCIDENTAL}
    with folder.claim({"experiment": experiment, "the sentences": dataset.fingerprint(), **identity}), usual_failures():
        action = "Resuming" if any(each.checkpoint.exists() for each in (*stages.values(), fitting)) else "Training"
        sizes = f"{len(dataset.train):,} training and {len(dataset.dev):,} dev sentences"
        _log.info("%s %s on %s, into output=%s", action, experiment, sizes, folder.path)
        for name, helper in stages.items():
            _log.info("First, its %s", name.replace("-", " "))
            for weight in helper.learner.weights:
                weight.requires_grad = True
            helper.run(dataset.train, [])
            helper.model.requires_grad_(False)
        fitting.run(dataset.train, dataset.dev)
        held_out = {"dev": dataset.dev, "test": dataset.test}
        scores = {split: model.evaluate(sentences) for split, sentences in held_out.items() if sentences}
        storage.save(folder.path, blueprint, model, {"scores": scores, "config": config})
    _log.info("The model is in %s", folder.path)
    return scores


def _stage_config(config: Mapping[str, Any], stage: Stage) -> dict[str, Any]:
    """A stage runs on the run's devices, but under none of its limits, loggers or callbacks."""
    trainer = {name: value for name, value in config["trainer"].items() if name in _SHARED_WITH_STAGES}
    return {
        "seed": config["seed"],
        "data": {"batch_words": _STAGE_BATCH_WORDS},
        "learner": {"_target_": "structnlp.learners.stochastic.CRFLearner"},
        "trainer": trainer | {"max_epochs": stage.epochs, "logger": False},
    }


def _initial_model(
    experiment: str, config: Mapping[str, Any], dataset: Dataset, asked: Mapping[str, Any], code: Code | None
) -> tuple[Model, Blueprint]:
    torch.manual_seed(config["seed"])
    try:
        vocabularies, settings = model_class(experiment, asked, code).survey(dataset.train, asked)
        blueprint = Blueprint(experiment, settings, vocabularies, config["data"]["label"], code)
        start, blueprint = warm_start(config["init"], blueprint) if config["init"] else (None, blueprint)
        model = blueprint.build()
        model.initialize(dataset.train, start)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error
    source = dataset.train[0].source
    if model.inputs and source and source.format == "columns":  # so that answers never replace a column that is read
        blueprint = replace(blueprint, label=source.tag_column + 1)
    return model, blueprint
