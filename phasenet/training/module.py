"""The Lightning module that trains a network."""

import math
from typing import Any, NoReturn

import torch
from lightning import LightningModule
from torch import Tensor
from torchmetrics import MeanAbsoluteError, MeanSquaredError

from phasenet.bags import Bags
from phasenet.errors import DivergenceError, InputError
from phasenet.models import BagModel
from phasenet.training.data import Round

__all__ = ["NetworkModule"]

BLOWN_UP = 1e4  # times the loss of predicting the mean


class NetworkModule(LightningModule):
    """Minimises the squared error of standardised targets with Adam, at a rate that falls along a cosine.

    Attributes:
        scores: The last epoch's losses and validation metrics.
    """

    def __init__(self, model: BagModel) -> None:
        super().__init__()
        self.automatic_optimization = False  # one Lightning step is a round of optimiser steps
        self.model = model
        outputs = len(model.schema.targets)
        self.squared, self.absolute = MeanSquaredError(num_outputs=outputs), MeanAbsoluteError(num_outputs=outputs)
        self.losses: list[Tensor] = []
        self.scores: dict[str, float] = {}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups = self.model.core.parameter_groups()
        self.first_rates = [group["lr"] for group in groups]
        return torch.optim.Adam(groups, fused=True)

    def on_train_epoch_start(self) -> None:
        self.losses.clear()
        share = (1 + math.cos(math.pi * self.current_epoch / (self.trainer.max_epochs or 1))) / 2
        for group, rate in zip(self.trainer.optimizers[0].param_groups, self.first_rates, strict=True):
            group["lr"] = share * rate

    def training_step(self, batches: Round, index: int) -> None:
        optimizer: Any = self.optimizers()
        losses = []
        for bags, targets in batches:
            loss = torch.nn.functional.mse_loss(self._outputs(bags), targets)
            optimizer.zero_grad()
            self.manual_backward(loss)
            optimizer.step()
            losses.append(loss.detach())
        self.losses.append(torch.stack(losses).mean())

    def validation_step(self, batch: tuple[Bags, Tensor], index: int) -> None:
        outputs = self._outputs(batch[0])
        for metric in (self.squared, self.absolute):
            metric.update(outputs.squeeze(1), batch[1].squeeze(1))

    def on_validation_epoch_end(self) -> None:
        squared, absolute, scale = self.squared.compute(), self.absolute.compute(), self.model.target_scale
        self.squared.reset()
        self.absolute.reset()
        self.scores = {
            "train/loss": torch.stack(self.losses).mean().item(),
            "validation/loss": squared.mean().item(),
            "validation/rmse": (squared * scale**2).mean().sqrt().item(),
            "validation/mae": (absolute * scale).mean().item(),
        }
        if not (self.scores["train/loss"] < BLOWN_UP and math.isfinite(self.scores["validation/loss"])):
            self._diverged()
        if self.logger is not None:
            rate = self.trainer.optimizers[0].param_groups[-1]["lr"]
            self.logger.log_metrics({**self.scores, "train/learning_rate": float(rate)}, step=self.current_epoch)

    def _outputs(self, bags: Bags) -> Tensor:
        try:
            return self.model.core(bags)
        except InputError:  # the bags were checked, so it is the frequencies that are no longer finite
            self._diverged()

    def _diverged(self) -> NoReturn:
        raise DivergenceError(
            f"training diverged in epoch {self.current_epoch + 1}: the loss blew up or is not finite. "
            f"Lower model.learning_rate, which is {self.first_rates[-1]:g}"
        ) from None
