"""From users' labels to what a core should give, and back."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phasenet.errors import InputError
from phasenet.ops.tensors import Floats
from phasenet.schema import Schema

__all__ = ["Labels"]


def _skew(values: Floats) -> float:
    return float((((values - values.mean()) / values.std()) ** 3).mean())


def _log_offset(values: Floats) -> float:
    """Return what to add before taking logarithms of labels that are skewed over decades, and NaN for any others."""
    if values.min() < 0:
        return math.nan
    offset = 0.0 if values.min() > 0 else np.quantile(values[values > 0], 0.05)
    logs = np.log(values + offset)
    low, high = np.quantile(logs, [0.05, 0.95])
    return offset if high - low > math.log(30) and _skew(values) > max(1, 2 * abs(_skew(logs))) else math.nan


class Labels(nn.Module):
    """Standardises numbers, or their logarithms if they span decades, and turns classes into one-hot rows.

    Attributes:
        mean: The training targets', or each class's share of the training bags.
        offset: What is added to a target before its logarithm is taken, or NaN if none is.
        lift: What turns the exponential of a predicted logarithm into a mean.
        floor: 0 for a target that was never negative, and otherwise −∞.
    """

    mean: Tensor
    centre: Tensor
    scale: Tensor
    offset: Tensor
    lift: Tensor
    floor: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.names, self.classifies, self.count = schema.targets, bool(schema.classes), schema.num_outputs
        for name, value in {
            "mean": 0,
            "centre": 0,
            "scale": 1,
            "offset": math.nan,
            "lift": 1,
            "floor": -math.inf,
        }.items():
            self.register_buffer(name, torch.full((self.count,), value, dtype=torch.float64))

    def fit(self, targets: Floats, transform: bool = False) -> None:
        """Learn from the training bags' ``(B, T)`` targets. Logarithms are taken only if ``transform`` allows."""
        for name, column in zip(self.names, targets.T, strict=True):
            if column.min() == column.max():
                raise InputError(
                    f"the target {name!r} is the same for every training bag, so there is nothing to learn"
                )
        if self.classifies:
            self.mean.copy_(self.encode(targets).double().mean(0))
            return
        if transform:
            self.offset.copy_(torch.tensor([_log_offset(column) for column in targets.T], dtype=torch.float64))
        values = torch.from_numpy(targets).to(self.mean)
        self.mean, self.floor = values.mean(0), self.floor.masked_fill(values.amin(0) >= 0, 0)
        self.scale, self.centre = torch.std_mean(self._transformed(values), 0, correction=0)

    def fit_lift(self, outputs: Tensor, targets: Floats) -> None:
        """Make predictions that come back from logarithms right on average, given those for left-out bags."""
        ratio = torch.from_numpy(targets).to(self.mean).sum(0) / self._restored(outputs).sum(0)
        self.lift = ratio.clamp(1, 2).where(self.offset.isfinite(), 1)

    def encode(self, targets: Floats) -> Tensor:
        """Return ``(B, T)`` targets standardised, or class numbers as one-hot rows."""
        values = torch.from_numpy(targets).to(self.centre.device)
        if self.classifies:
            return functional.one_hot(values[:, 0].long(), self.count).float()
        return ((self._transformed(values) - self.centre) / self.scale).float()

    def decode(self, outputs: Tensor) -> Tensor:
        """Turn a core's outputs into values in the targets' units, or into probabilities, as float64."""
        if self.classifies:
            return outputs[..., : self.count].double().softmax(-1)
        return self._restored(outputs) * self.lift

    def loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return the outputs' cross-entropy or mean squared error."""
        return (functional.cross_entropy if self.classifies else functional.mse_loss)(outputs[:, : self.count], encoded)

    @staticmethod
    def sharpness(outputs: Tensor, encoded: Tensor, bags: int) -> float:
        """Return the factor that best turns fitted one-hot rows of some bags into logits. Smoothing keeps it finite."""
        factors = 2 ** (torch.arange(21, device=outputs.device, dtype=outputs.dtype) / 4)
        smoothed = (bags * encoded + 1 / encoded.shape[1]) / (bags + 1)
        # Classes on the first axis, since PyTorch is slow along a short last one.
        losses = -((factors[:, None] * outputs.T[:, None]).log_softmax(0) * smoothed.T[:, None]).sum((0, 2))
        return factors[losses.argmin()].item()

    def misses(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return each prediction's error, in units of its own error scale."""
        return (outputs[..., : self.count] - encoded).abs() / self._error_scales(outputs)

    def bounds(self, outputs: Tensor, factor: Tensor) -> Tensor:
        """Return the values that are ``factor`` error scales below the predictions, stacked on those above."""
        centre, reach = outputs[..., : self.count].double(), factor * self._error_scales(outputs)
        return self._restored(torch.stack([centre - reach, centre + reach]))

    def _transformed(self, values: Tensor) -> Tensor:
        return (values + self.offset).log().where(self.offset.isfinite(), values)

    def _restored(self, outputs: Tensor) -> Tensor:
        values = outputs[..., : self.count].double() * self.scale + self.centre
        return (values.clamp(max=300).exp() - self.offset).where(self.offset.isfinite(), values).maximum(self.floor)

    def _error_scales(self, outputs: Tensor) -> Tensor:
        return outputs[..., self.count : 2 * self.count] if outputs.shape[-1] > self.count else torch.ones_like(outputs)
