"""Bringing points to the origin and to unit spread, which float32 angles need."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from phasenet.ops.bags import Bags
from phasenet.ops.moments import robust_moments
from phasenet.ops.tensors import Floats, is_plain

__all__ = ["Scaler"]

LIMIT = 1e30  # keeps an absurd value's angle from overflowing float32
IDLE_GAIN = 2.0**-60  # of a constant feature: no model can feel a change in it, but the range check can


class Scaler(nn.Module):
    """Takes absolute values where asked, then centres and scales in float64, and returns float32."""

    absolute: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(self, absolute: Sequence[bool]) -> None:
        super().__init__()
        self.folds = any(absolute)
        self.register_buffer("absolute", torch.tensor(absolute), persistent=False)
        self.register_buffer("centre", torch.zeros(len(absolute), dtype=torch.float64))
        self.register_buffer("gain", torch.ones(len(absolute), dtype=torch.float64))

    @classmethod
    def of(cls, centre: Floats, scale: Floats, device: torch.device) -> "Scaler":
        """Return the scaler that subtracts a given centre and divides by a given scale."""
        scaler = cls([False] * len(centre))
        scaler.centre, scaler.gain = torch.tensor(centre), torch.tensor(1 / scale)
        return scaler.to(device)

    def fold(self, points: Tensor) -> Tensor:
        """Take the absolute value of the features that need it."""
        return torch.where(self.absolute, points.abs(), points) if self.folds else points

    def fit(self, points: Tensor, scale: bool = True) -> None:
        """Learn the centres, and the scales if asked, from training points. Scaling ignores a constant feature."""
        centre, spread = robust_moments(self.fold(points.to(self.centre)).numpy(force=True))
        self.centre.copy_(torch.from_numpy(centre))
        if scale:
            self.gain.copy_(torch.from_numpy(1 / np.where(spread > 0, spread, 1 / IDLE_GAIN)))

    def standardise(self, points: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return ``(N, d)`` raw points standardised, on this module's device."""
        points = points.to(self.centre.device)
        if dtype == torch.float32 and is_plain(points) and points.shape[1:] == self.centre.shape:
            from phasenet.ops.kernels.points import standardise

            return standardise(points, self.centre, self.gain, self.absolute, LIMIT)
        return (self.fold(points) - self.centre).mul_(self.gain).to(dtype).clamp_(-LIMIT, LIMIT)

    def restored(self, means: Tensor, spreads: Tensor) -> Tensor:
        """Return standardised means, stacked on standard deviations, in their features' own units."""
        return torch.stack([means / self.gain + self.centre, spreads / self.gain])

    def forward(self, bags: Bags) -> Bags:
        bags = bags.to(self.centre.device)
        return bags.with_points(self.standardise(bags.points))
