"""One model under one learner, from its first weights to those that are kept."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.utils import instantiate

from structnlp.data import BatchPlan, Sentence
from structnlp.errors import InputError
from structnlp.learners.batches import Batches
from structnlp.learners.history import History
from structnlp.learners.learner import Learner
from structnlp.tasks.model import Model
from structnlp.tasks.run_folder import RunFolder
from structnlp.tasks.trainer import build_trainer


class Fitting:
    """Building one checks the ``learner`` and ``trainer`` settings, and writes nothing."""

    def __init__(
        self, model: Model, config: Mapping[str, Any], folder: RunFolder, checkpoint: Path, table: Path
    ) -> None:
        self.model, self.config, self.checkpoint = model, config, checkpoint
        self.history = History(model.monitor, table)
        self.trainer = build_trainer(config["trainer"], folder, checkpoint, self.history)
        if model.is_linear and self.trainer.strategy.root_device.type != "cpu":
            raise InputError("a linear model trains on the CPU alone; set trainer.accelerator=cpu")
        self.learner: Learner = instantiate(config["learner"], _partial_=True)(model, config["seed"])

    def run(self, train: Sequence[Sentence], dev: Sequence[Sentence]) -> None:
        """Train, or go on from the checkpoint, and leave the model ready to predict."""
        trainer, learner, history = self.trainer, self.learner, self.history
        examples = self.model.prepare(train)
        batches = Batches(examples, self._plan(examples), lambda: trainer.current_epoch, fixed=learner.fixed_batches)
        dev_batches = Batches(dev, self._plan(dev, self.model.batch_words)) if dev else None
        if not dev:
            trainer.limit_val_batches = 0
        resumed = self.checkpoint if self.checkpoint.exists() else None
        trainer.fit(learner, batches, dev_batches, ckpt_path=resumed, weights_only=True)
        learner.settle()
        if dev and history.is_behind(trainer):
            trainer.validate(learner, dev_batches, verbose=False)
        for tensor, best in zip(learner.learnt_state(), history.best_weights, strict=False):
            tensor.copy_(best)
        self.model.to(trainer.strategy.root_device).eval().finish(examples)

    def _plan(self, examples: Sequence[Any], budget: int | None = None) -> BatchPlan:
        budget = budget or self.config["data"]["batch_words"]
        return BatchPlan(list(map(len, examples)), self.model.cost, budget, seed=self.config["seed"])
