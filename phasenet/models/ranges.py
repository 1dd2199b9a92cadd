"""Telling when new bags are far from anything that a model was trained on."""

import torch
from torch import Tensor, nn

__all__ = ["TrainingRanges"]

SPREAD_FACTOR = 5
MIN_POINTS = 5  # below this, a bag's spread can be tiny by chance


class TrainingRanges(nn.Module):
    """The lowest and highest mean and standard deviation that each feature has in a training bag."""

    means: Tensor
    spreads: Tensor

    def __init__(self, num_features: int) -> None:
        super().__init__()
        for name in ("means", "spreads"):
            self.register_buffer(name, torch.zeros(2, num_features, dtype=torch.float64))

    def fit(self, moments: Tensor) -> None:
        """Record the ranges of training bags, given their means stacked on their spreads."""
        for limits, values in zip((self.means, self.spreads), moments, strict=True):
            limits.copy_(torch.stack(values.aminmax(dim=0)))

    def forward(self, moments: Tensor, sizes: Tensor) -> Tensor:
        """Return ``(B, d)`` flags.

        A feature is flagged if the bag's mean is outside the range of means by more than that range's width, or its
        spread is five times too large or too small, as after a change of unit.
        """
        means, spreads = moments
        margin = self.means[1] - self.means[0] + 1e-6 * self.means.abs().amax(0)
        far = (means < self.means[0] - margin) | (means > self.means[1] + margin)
        narrow = (SPREAD_FACTOR * spreads < self.spreads[0]) & (sizes[:, None] >= MIN_POINTS)
        rounding = 1e-12 * means.abs()
        return far | narrow & (self.spreads[0] > rounding) | (spreads > SPREAD_FACTOR * self.spreads[1] + rounding)
