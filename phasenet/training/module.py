"""The Lightning module that trains a network."""

import math
from typing import NoReturn, cast

import torch
from lightning import LightningModule
from torch import Tensor

from phasenet.errors import DivergenceError, InputError
from phasenet.evaluation.scores import scores
from phasenet.models import BagModel
from phasenet.models.core import Core, Network, Summary
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats
from phasenet.training.data import Batch, Round

__all__ = ["NetworkModule"]

BLOWN_UP = 1e4  # the loss starts at about 1


class NetworkModule(LightningModule):
    """Minimises a network's loss with Adam, at a rate that falls along a cosine.

    Attributes:
        scores: The last epoch's losses and validation metrics.
        epochs: The number of epochs run and the best of them. As a buffer, it comes back from spawned processes.
        diverged: The epoch in which training blew up, or 0. It is in memory that spawned processes share.
    """

    epochs: Tensor

    def __init__(self, model: BagModel, targets: Floats) -> None:
        super().__init__()
        self.automatic_optimization = False  # one Lightning step is a round of optimiser steps
        self.model, self.targets = model, targets  # of the validation bags
        self.diverged = torch.zeros((), dtype=torch.int64)
        self.outputs: list[Tensor] = []
        self.losses: list[Tensor] = []
        self.scores: dict[str, float] = {}
        self.register_buffer("epochs", torch.zeros(2, dtype=torch.int64))

    @property
    def core(self) -> Network:
        return cast(Network, self.model.core)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups = self.core.parameter_groups()
        self.first_rates = [group["lr"] for group in groups]
        return torch.optim.Adam(groups, fused=True)

    def on_train_start(self) -> None:
        self.adam, self.processes = self.trainer.optimizers[0], self.trainer.world_size

    def on_train_epoch_start(self) -> None:
        self.losses.clear()
        self.share = (1 + math.cos(math.pi * self.current_epoch / (self.trainer.max_epochs or 1))) / 2
        for group, rate in zip(self.adam.param_groups, self.first_rates, strict=True):
            group["lr"] = self.share * rate

    def training_step(self, batches: Round, index: int) -> None:
        self.losses.append(torch.stack([self._step(batch) for batch in batches]).mean())

    def validation_step(self, copies: list[Bags], index: int) -> None:
        self.outputs.append(torch.stack([self.core.head(self._summarise(bags)) for bags in copies]))

    def on_validation_epoch_end(self) -> None:
        own, self.outputs = torch.cat(self.outputs, 1), []
        outputs = own.new_zeros(len(own), len(self.targets), own.shape[2])
        outputs[:, self.global_rank :: self.processes] = own
        outputs, encoded = (
            self.trainer.strategy.reduce(outputs, reduce_op="sum"),
            self.model.labels.encode(self.targets),
        )
        # Clean and noisy bags count alike, though their losses differ in size.
        losses = [self.model.labels.loss(copy, encoded).item() for copy in outputs]
        self.scores = {"validation/loss": math.prod(losses) ** (1 / len(losses))}
        self.scores["train/loss"] = torch.stack(self.losses).mean().item()
        if not (self.scores["train/loss"] < BLOWN_UP and math.isfinite(self.scores["validation/loss"])):
            self._diverge()
        if self.logger is not None:
            for prefix, copy in zip(("validation/", "validation/noisy_"), outputs, strict=False):
                found = scores(self.model.decode(copy), self.targets)
                self.scores |= {prefix + name: value for name, value in found.items() if isinstance(value, float)}
            rate = {"train/learning_rate": self.share * self.first_rates[-1]}
            self.logger.log_metrics(self.scores | rate, step=self.current_epoch)

    def _step(self, batch: Batch) -> Tensor:
        summary = self._summarise(batch.bags)
        if self.processes > 1:
            parts = summary.cf, summary.sizes.float(), summary.covariates
            cf, sizes, covariates = (self._whole_batch(own, batch.first, len(batch.targets)) for own in parts)
            summary = Summary(cf, sizes, covariates)
        loss = self.core.loss(summary, batch.targets, batch.clean)
        for group in self.adam.param_groups:
            for parameter in group["params"]:
                parameter.grad = None
        if self.processes > 1:
            self.manual_backward(loss)
        else:
            loss.backward()
        self.adam.step()
        return loss.detach()

    def _whole_batch(self, own: Tensor, first: int, count: int) -> Tensor:
        """Gather every process's rows, so that the head, and its batch norm, see what a single process would."""
        own = torch.nn.functional.pad(own, (0, 0) * (own.ndim - 1) + (first, count - first - len(own)))
        whole = self.trainer.strategy.reduce(own.detach().clone(), reduce_op="sum")
        return whole + self.processes * (own - own.detach())  # DDP averages gradients, and these should add up

    def _summarise(self, bags: Bags) -> Summary:
        try:
            return Core.summarise(self.core, bags)  # the learned frequencies alone
        except InputError:  # the bags were checked, so it is the frequencies that are no longer finite
            self._diverge()

    def _diverge(self) -> NoReturn:
        self.diverged.fill_(self.current_epoch + 1)
        raise self.divergence() from None

    def divergence(self) -> DivergenceError:
        """Return the error that goes with :attr:`diverged`."""
        return DivergenceError(
            f"training diverged in epoch {self.diverged}: the loss blew up or is not finite. "
            f"Lower model.learning_rate, which is {self.core.settings.learning_rate:g}"
        )
