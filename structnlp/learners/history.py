"""The record of a run: a table of its scores, and the weights that did best on the dev set."""

import csv
from pathlib import Path
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from structnlp.data import open_output
from structnlp.learners.learner import Learner


class History(Callback):
    """Writes a CSV row for each pass over the dev set and keeps the weights with the highest ``monitor`` score.

    Both are part of every checkpoint, so one file resumes a run. Lightning's CSV logger would start a new table.
    """

    def __init__(self, monitor: str, table: Path) -> None:
        self.monitor, self.table = f"dev_{monitor}", table
        self.rows: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []  # of the batches since the last row
        self._epoch = 0

    def is_behind(self, trainer: Trainer) -> bool:
        """Whether the present weights have not been scored, as when a limit on steps or time ends an epoch early."""
        return not self.rows or self.rows[-1]["step"] < trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._losses.append(outputs["loss"] * trainer.accumulate_grad_batches)  # Lightning has divided by it
        self._epoch = trainer.current_epoch + 1

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        loss = float(sum(self._losses)) / max(len(self._losses), 1)
        scores = {f"dev_{name}": score for name, score in cast(Learner, pl_module).dev_scores.items()}
        if all(scores[self.monitor] >= row[self.monitor] for row in self.rows):
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in pl_module.state_dict().items()}
        self.rows.append({"epoch": self._epoch, "step": trainer.global_step, "train_loss": loss, **scores})
        self._losses = []
        with open_output(self.table) as stream:
            writer = csv.DictWriter(stream, self.rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(self.rows)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "best_weights": self.best_weights, "losses": self._losses, "epoch": self._epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self.best_weights = state_dict["rows"], state_dict["best_weights"]
        self._losses, self._epoch = state_dict["losses"], state_dict["epoch"]
