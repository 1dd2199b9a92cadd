"""From users' labels to what a core should give, and back."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from phasenet.errors import InputError
from phasenet.ops.tensors import Floats
from phasenet.schema import Schema

__all__ = ["Labels"]


class Labels(nn.Module):
    """Standardises numbers, and turns classes into one-hot rows.

    Attributes:
        centre: The training targets' mean, or each class's share of the training bags.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.names, self.classifies, self.count = schema.targets, bool(schema.classes), schema.num_outputs
        self.register_buffer("centre", torch.zeros(self.count, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(self.count, dtype=torch.float64))

    def fit(self, targets: Floats) -> None:
        """Learn from the training bags' ``(B, T)`` targets."""
        for name, column in zip(self.names, targets.T, strict=True):
            if column.min() == column.max():
                raise InputError(
                    f"the target {name!r} is the same for every training bag, so there is nothing to learn"
                )
        if self.classifies:
            self.centre.copy_(self.encode(targets).double().mean(0))
        else:
            self.centre.copy_(torch.from_numpy(targets.mean(0)))
            self.scale.copy_(torch.from_numpy(targets.std(0)))

    def encode(self, targets: Floats) -> Tensor:
        """Return ``(B, T)`` targets standardised, or class numbers as one-hot rows."""
        values = torch.from_numpy(targets).to(self.centre.device)
        if self.classifies:
            return functional.one_hot(values[:, 0].long(), self.count).float()
        return ((values - self.centre) / self.scale).float()

    def decode(self, outputs: Tensor) -> Tensor:
        """Turn a core's outputs into values in the targets' units, or into probabilities, as float64."""
        values = outputs[..., : self.count].double()
        return values.softmax(-1) if self.classifies else values * self.scale + self.centre

    def loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return the outputs' cross-entropy or mean squared error."""
        return (functional.cross_entropy if self.classifies else functional.mse_loss)(outputs[:, : self.count], encoded)

    def misses(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return each prediction's error, in units of its own error scale."""
        return (outputs[..., : self.count] - encoded).abs() / self._error_scales(outputs)

    def bounds(self, outputs: Tensor, factor: Tensor) -> Tensor:
        """Return the values that are ``factor`` error scales below the predictions, stacked on those above."""
        centre, reach = outputs[..., : self.count].double(), factor * self._error_scales(outputs)
        return self.decode(torch.stack([centre - reach, centre + reach]))

    def _error_scales(self, outputs: Tensor) -> Tensor:
        return outputs[..., self.count :] if outputs.shape[-1] > self.count else torch.ones_like(outputs)
