"""From users' units to a model's."""

import numpy as np
import torch
from torch import Tensor, nn

from phasenet.bags import Bags
from phasenet.moments import robust_moments

__all__ = ["InputScaler"]

LIMIT = 1e30  # keeps an absurd value's angle from overflowing float32


class InputScaler(nn.Module):
    """Takes absolute values where asked, then centres and scales in float64, and returns float32.

    A feature that was constant in training is ignored.
    """

    absolute: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(self, absolute: list[bool]) -> None:
        super().__init__()
        self.folds = any(absolute)
        self.register_buffer("absolute", torch.tensor(absolute), persistent=False)
        self.register_buffer("centre", torch.zeros(len(absolute), dtype=torch.float64))
        self.register_buffer("gain", torch.ones(len(absolute), dtype=torch.float64))

    def fold(self, points: Tensor) -> Tensor:
        """Take the absolute value of the features that need it."""
        return torch.where(self.absolute, points.abs(), points) if self.folds else points

    def fit(self, points: Tensor, scale: bool = True) -> None:
        """Learn the centres, and the scales if asked, from training points."""
        centre, spread = robust_moments(self.fold(points.to(self.centre)).numpy(force=True))
        self.centre.copy_(torch.from_numpy(centre))
        if scale:
            self.gain.copy_(torch.from_numpy(1 / np.where(spread > 0, spread, np.inf)))

    def standardise(self, points: Tensor) -> Tensor:
        """Return raw points as the core takes them, on this module's device."""
        points = self.fold(points.to(self.centre.device))
        return (points - self.centre).mul_(self.gain).float().clamp_(-LIMIT, LIMIT)

    def forward(self, bags: Bags) -> Bags:
        bags = bags.to(self.centre.device)
        return bags.with_points(self.standardise(bags.points))
