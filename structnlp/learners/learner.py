"""What every learner shares: its view of a model, repeatable steps, and scoring on the dev set."""

from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import LightningModule

from structnlp.data import Sentence
from structnlp.learners.protocol import Learnable


class Learner(LightningModule):
    """Takes batches that are lists of sentences, and leaves each pass's scores in ``dev_scores``."""

    def __init__(self, model: Learnable, seed: int) -> None:
        super().__init__()
        self.model = model
        self.seed = seed
        self.dev_scores: dict[str, float] = {}
        self._dev_counts: list[Any] = []

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # the model makes its own tensors

    def on_train_batch_start(self, batch: Sequence[Sentence], batch_idx: int) -> None:
        # Checkpoints hold no generator state; seeded from the step, a resumed run equals an unbroken one.
        torch.manual_seed(hash((self.seed, self.current_epoch, batch_idx)))

    def validation_step(self, batch: Sequence[Sentence]) -> None:
        self._dev_counts.append(self.model.count(batch))

    def on_validation_epoch_end(self) -> None:
        first, *rest = self._dev_counts
        self._dev_counts = []
        self.dev_scores = self.model.scores(sum(rest, first))
        self.log_dict({f"dev_{name}": score for name, score in self.dev_scores.items()}, prog_bar=True)
