"""The Lightning module that trains a network."""

import math
from typing import NoReturn, cast

import torch
from lightning import LightningModule
from torch import Tensor

from phasenet.bags import Bags
from phasenet.errors import DivergenceError, InputError
from phasenet.models import BagModel
from phasenet.models.core import Network
from phasenet.training.data import Batch, Round
from phasenet.training.running import RunningScores

__all__ = ["NetworkModule"]

BLOWN_UP = 1e4  # the loss starts at about 1


class NetworkModule(LightningModule):
    """Minimises a network's loss with Adam, at a rate that falls along a cosine.

    Attributes:
        scores: The last epoch's losses and validation metrics.
        epochs: The number of epochs run and the best of them. As a buffer, it comes back from spawned processes.
    """

    epochs: Tensor

    def __init__(self, model: BagModel) -> None:
        super().__init__()
        self.automatic_optimization = False  # one Lightning step is a round of optimiser steps
        self.model = model
        self.running = torch.nn.ModuleList(RunningScores(model.schema) for _ in range(2 if self.core.noise else 1))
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

    def validation_step(self, batch: tuple[list[Bags], Tensor], index: int) -> None:
        for running, bags in zip(self.running, batch[0], strict=True):
            cast(RunningScores, running).update(self.core.head(self._characteristic(bags), bags.sizes), batch[1])

    def on_validation_epoch_end(self) -> None:
        clean, *noisy = (cast(RunningScores, running).finish(self.model.target_scale) for running in self.running)
        self.scores = {f"validation/{name}": value for name, value in clean.items()}
        if noisy:  # clean and noisy bags count alike, though their losses differ in size
            self.scores |= {f"validation/noisy_{name}": value for name, value in noisy[0].items() if name != "loss"}
            self.scores["validation/loss"] = math.sqrt(clean["loss"] * noisy[0]["loss"])
        self.scores["train/loss"] = torch.stack(self.losses).mean().item()
        if not (self.scores["train/loss"] < BLOWN_UP and math.isfinite(self.scores["validation/loss"])):
            self._diverged()
        if self.logger is not None:
            rate = {"train/learning_rate": self.share * self.first_rates[-1]}
            self.logger.log_metrics(self.scores | rate, step=self.current_epoch)

    def _step(self, batch: Batch) -> Tensor:
        cf = self._characteristic(batch.bags)
        if self.processes > 1:
            cf = self._whole_batch(cf, batch.first, len(batch.sizes))
        loss = self.core.loss(cf, batch.sizes, batch.targets, batch.clean)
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
        """Gather every process's φ, so that the head, and its batch norm, see what a single process would."""
        own = torch.nn.functional.pad(own, (0, 0, 0, 0, first, count - first - len(own)))
        whole = self.trainer.strategy.reduce(own.detach().clone(), reduce_op="sum")
        return whole + self.processes * (own - own.detach())  # DDP averages gradients, and these should add up

    def _characteristic(self, bags: Bags) -> Tensor:
        try:
            return self.core.layer.characteristic(bags)
        except InputError:  # the bags were checked, so it is the frequencies that are no longer finite
            self._diverged()

    def _diverged(self) -> NoReturn:
        raise DivergenceError(
            f"training diverged in epoch {self.current_epoch + 1}: the loss blew up or is not finite. "
            f"Lower model.learning_rate, which is {self.first_rates[-1]:g}"
        ) from None
