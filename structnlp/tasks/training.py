"""One training run, from its settings to a stored model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate

from structnlp.data import BatchPlan, Sentence
from structnlp.errors import InputError
from structnlp.learners.history import History
from structnlp.tasks import storage
from structnlp.tasks.blueprint import Blueprint, code_name, import_code, model_class
from structnlp.tasks.experiments.settings import flatten
from structnlp.tasks.model import Model
from structnlp.tasks.run_folder import RunFolder
from structnlp.tasks.splits import Dataset, read_dataset
from structnlp.tasks.trainer import Batches, build_trainer, usual_failures
from structnlp.tasks.warm_start import warm_start

_log = logging.getLogger(__name__)

# These may change between a run and its resumption. The data's paths may too, as the sentences are compared instead.
_INCIDENTAL = {"output", "overwrite", "data.name", "data.train", "data.dev", "data.test", "trainer.enable_progress_bar"}


def train(experiment: str, config: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Train, store the weights that did best on the dev set in ``config["output"]``, and give their scores by split."""
    folder = RunFolder(Path(config["output"]).expanduser(), config["overwrite"])
    dataset = read_dataset(config["data"], model_class(experiment, {}, None))
    model, blueprint = _initial_model(experiment, config, dataset)
    for sentence in dataset.dev + dataset.test:
        model.compare(sentence, sentence)  # raises now if an annotation cannot be scored
    history = History(model.monitor, folder.metrics)
    trainer = build_trainer(config["trainer"], folder, history)
    learner = instantiate(config["learner"], _partial_=True)(model, config["seed"])

    def plan(sentences: list[Sentence]) -> BatchPlan:
        return BatchPlan(list(map(len, sentences)), model.cost, config["data"]["batch_words"], seed=config["seed"])

    train_batches = Batches(dataset.train, plan(dataset.train), lambda: trainer.current_epoch)
    dev_batches = Batches(dataset.dev, plan(dataset.dev))
    identity = {key: value for key, value in flatten(config).items() if key not in _INCIDENTAL}
    with folder.claim({"experiment": experiment, "the sentences": dataset.fingerprint(), **identity}), usual_failures():
        checkpoint = folder.checkpoint if folder.checkpoint.exists() else None
        action = "Resuming" if checkpoint else "Training"
        sizes = f"{len(dataset.train):,} training and {len(dataset.dev):,} dev sentences"
        _log.info("%s %s on %s, into output=%s", action, experiment, sizes, folder.path)
        trainer.fit(learner, train_batches, dev_batches, ckpt_path=checkpoint, weights_only=True)
        if history.is_behind(trainer):
            trainer.validate(learner, dev_batches, verbose=False)
        if history.best_weights:  # there are none if the trainer's settings turn validation off
            learner.load_state_dict(history.best_weights)
        model.to(trainer.strategy.root_device).eval()
        held_out = {"dev": dataset.dev, "test": dataset.test}
        scores = {split: model.evaluate(sentences) for split, sentences in held_out.items() if sentences}
        storage.save(folder.path, blueprint, model, {"scores": scores, "config": config})
    _log.info("The model is in %s", folder.path)
    return scores


def _initial_model(experiment: str, config: Mapping[str, Any], dataset: Dataset) -> tuple[Model, Blueprint]:
    asked = {key: config[key] for key in ["encoder"] if key in config} | config.get("model", {})
    code = import_code(code_name(asked))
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
    return model, blueprint
