"""Validation scores that add up over blocks of bags and over processes."""

import torch
from torch import Tensor
from torchmetrics import Metric

from phasenet.schema import Schema

__all__ = ["RunningScores"]


class RunningScores(Metric):
    """Sums, for each output, the squared and absolute errors, or else the log losses and the correct answers."""

    sums: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.classifies, self.outputs = bool(schema.classes), schema.num_outputs
        self.add_state("sums", torch.zeros(3, self.outputs, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        outputs = outputs[:, : self.outputs]
        if self.classifies:
            terms = -outputs.log_softmax(1) * targets, (outputs.argmax(1) == targets.argmax(1))[:, None] * targets
        else:
            terms = (outputs - targets).square(), (outputs - targets).abs()
        # Not in place: spawned processes start out sharing this tensor.
        self.sums = self.sums + torch.stack([*terms, torch.ones_like(targets)]).sum(1, dtype=torch.float64)

    def compute(self) -> Tensor:
        return self.sums

    def finish(self, scale: Tensor) -> dict[str, float]:
        """Return the scores, given the targets' scale, and start afresh. ``loss`` is on standardised targets."""
        sums, scale = self.compute().cpu(), scale.cpu()
        self.reset()
        first, second = sums[:2] / sums[2]
        if self.classifies:
            found = {"loss": first.sum(), "log_loss": first.sum(), "accuracy": second.sum()}
        else:
            found = {"loss": first.mean(), "rmse": (first * scale**2).mean().sqrt(), "mae": (second * scale).mean()}
        return {name: value.item() for name, value in found.items()} | {"bags": sums[2, 0].item()}
