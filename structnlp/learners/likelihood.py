"""Conditional likelihood by stochastic gradient: the CRF loss, for any structure."""

from collections.abc import Sequence

from pytorch_lightning.plugins import Precision
from pytorch_lightning.utilities import GradClipAlgorithmType
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from structnlp.data import Sentence
from structnlp.errors import InputError
from structnlp.learners.learner import Learner
from structnlp.learners.protocol import Learnable

# A short memory for squared gradients suits recurrent networks under heavy dropout (Dozat and Manning 2017).
_BETAS = (0.9, 0.95)


class LikelihoodLearner(Learner):
    """Minimises the negative log-likelihood per word with AdamW.

    The learning rate rises to ``lr`` over the first ``warmup`` of all steps, a fraction, and falls to 0 by the last.
    """

    def __init__(self, model: Learnable, seed: int, *, lr: float, weight_decay: float, warmup: float) -> None:
        super().__init__(model, seed)
        self.lr, self.weight_decay, self.warmup = lr, weight_decay, warmup

    def training_step(self, batch: Sequence[Sentence]) -> Tensor:
        distribution, gold, side_loss = self.model.pose(batch)
        words = sum(map(len, batch))
        loss = (side_loss - distribution.log_prob(gold).sum()) / words
        if not loss.isfinite():
            raise InputError(f"the loss became {loss.item()} at step {self.global_step}; try a lower learner.lr")
        self.log("loss", loss, prog_bar=True, batch_size=words)
        return loss

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # Mixed precision refuses to clip for a fused optimiser, lest the gradients be scaled. On a CPU they never are.
        algorithm = GradClipAlgorithmType(gradient_clip_algorithm or "norm")
        Precision.clip_gradients(self.trainer.precision_plugin, optimizer, gradient_clip_val or 0, algorithm)

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        on_cpu = self.device.type == "cpu"  # where AdamW would otherwise make many passes over each parameter
        optimizer = AdamW(self.parameters(), self.lr, _BETAS, weight_decay=self.weight_decay, fused=on_cpu or None)
        # With no limit on epochs or steps Lightning's estimate is -1, and the rate then stays level.
        steps = self.trainer.estimated_stepping_batches

        def share_of_lr(step: int) -> float:
            return min((step + 1) / max(self.warmup * steps, 1), max(1 - step / steps, 0)) if steps > 0 else 1

        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": LambdaLR(optimizer, share_of_lr), "interval": "step"},
        }
