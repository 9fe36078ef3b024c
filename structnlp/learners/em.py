"""Expectation maximisation, for any model whose likelihood is the total of a chart."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from structnlp.errors import InputError
from structnlp.learners.learner import Learner
from structnlp.learners.protocol import Generative, Learnable


class EMLearner(Learner):
    """An epoch is one iteration: it adds up expected counts, and ends with the model's M-step.

    The counts are the gradient of the log-likelihood, so they come from the reverse pass of the model's chart.
    """

    converges = True
    fixed_batches = True
    is_generative = True

    def __init__(self, model: Learnable, seed: int) -> None:
        super().__init__(model, seed)
        self.automatic_optimization = False
        self._generative = cast(Generative, model)
        self._log_parameters: dict[str, Tensor] = {}
        self._counts: dict[str, Tensor] = {}  # this process's, so far in the epoch
        self._log_likelihood = 0.0

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: Sequence[Any], batch_idx: int) -> Tensor:
        if not self._log_parameters:
            self._start_epoch()
        log_likelihood = torch.zeros((), dtype=torch.float64, device=self.device)
        if own := self.share(batch):
            log_likelihood = self._generative.log_likelihood(own, self._log_parameters).sum(dtype=torch.float64)
            counts = torch.autograd.grad(log_likelihood, list(self._log_parameters.values()), allow_unused=True)
            for total, count in zip(self._counts.values(), counts, strict=True):
                if count is not None:
                    total += count
        log_likelihood = self.total(log_likelihood.detach())
        if not log_likelihood.isfinite():
            raise InputError(f"a batch has the log-likelihood {log_likelihood.item()}: the model rules a sentence out")
        self._log_likelihood += float(log_likelihood)
        if self.ends_epoch(batch_idx):
            self._end_epoch()
        return -log_likelihood / sum(map(len, batch))

    def _start_epoch(self) -> None:
        with torch.no_grad():
            given = self._generative.log_parameters()
        # Copies, since a model may have worked its tables out under inference mode, for the dev set.
        self._log_parameters = {name: values.detach().clone().requires_grad_() for name, values in given.items()}
        zeros = {name: torch.zeros_like(values, dtype=torch.float64) for name, values in given.items()}
        self._counts = {name: self._counts.get(name, zero).to(self.device) for name, zero in zeros.items()}

    @torch.no_grad()
    def _end_epoch(self) -> None:
        counts = {name: self.total(own) for name, own in self._counts.items()}
        is_over = self.trainer.is_global_zero and self._generative.maximize(counts)
        if self.trainer.world_size > 1:  # an M-step may draw noise or change shapes, so one process takes it for all
            module = cast(nn.Module, self.model)
            outcome: list[Any] = [is_over, {name: values.cpu() for name, values in module.state_dict().items()}]
            distributed.broadcast_object_list(outcome)
            is_over = outcome[0]
            module.load_state_dict(outcome[1])
        cast(Optimizer, self.optimizers()).step()  # Lightning's stand-in, which counts the step
        self.has_converged = is_over
        self.trainer.should_stop |= is_over
        self.measures = {"log_likelihood": self._log_likelihood}
        self._log_parameters, self._counts, self._log_likelihood = {}, {}, 0.0

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        counts = {name: self.total(own.clone()) for name, own in self._counts.items()}
        checkpoint["expectation"] = {"counts": counts, "log_likelihood": self._log_likelihood}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._counts = checkpoint["expectation"]["counts"] if self.trainer.is_global_zero else {}
        self._log_likelihood = checkpoint["expectation"]["log_likelihood"]
