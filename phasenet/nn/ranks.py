"""Making each column normal by its ranks, which takes the skew out of it."""

import numpy as np
import torch
from torch import Tensor, nn

__all__ = ["NormalScores"]

CELLS, KNOTS = 256, 17
RAREST = 1e-3  # the share of the points beyond which scores stop growing


class NormalScores(nn.Module):
    """Maps each column through its training distribution, and then through the normal quantile function.

    The map is a table, even in the signed logarithm of the distance from the mode. So it needs no search, resolves
    both a narrow bulk and a long tail, and is continuous at tied values.
    """

    mode: Tensor
    unit: Tensor
    first: Tensor
    step: Tensor
    table: Tensor

    def __init__(self, num_features: int) -> None:
        super().__init__()
        for name in ("mode", "unit", "first", "step"):
            self.register_buffer(name, torch.ones(num_features))
        self.register_buffer("table", torch.zeros(num_features, CELLS + 1))

    def fit(self, points: Tensor) -> None:
        """Learn the map from a sample of points."""
        ordered = points.T.contiguous().sort().values
        knots = ordered[:, torch.linspace(0, len(points) - 1, KNOTS, device=points.device).long()]
        gaps = knots.diff()
        unit, densest = gaps.where(gaps > 0, torch.inf).min(1, keepdim=True)
        self.mode, self.unit = knots.gather(1, densest)[:, 0], unit[:, 0].nan_to_num(posinf=1).clamp(min=1e-20)
        logs, rare = self._logs(ordered.T).T, int(RAREST * len(points))
        self.first = logs[:, rare].clone()
        self.step = ((logs[:, -1 - rare] - self.first) / CELLS).clamp(min=1e-4)
        shares = []
        for places in ((logs - self.first[:, None]) / self.step[:, None]).numpy(force=True):
            values, counts = np.unique(places, return_counts=True)
            shares.append(np.interp(np.arange(CELLS + 1), values, (counts.cumsum() - counts / 2) / len(places)))
        self.table.copy_(torch.special.ndtri(torch.from_numpy(np.clip(shares, RAREST, 1 - RAREST))))

    def forward(self, points: Tensor) -> Tensor:
        places = ((self._logs(points) - self.first) / self.step).clamp(0.0, CELLS - 1e-3)
        cells = places.int() + torch.arange(len(self.table), device=points.device, dtype=torch.int32) * (CELLS + 1)
        below, above = (self.table.flatten()[shift:].index_select(0, cells.flatten()) for shift in (0, 1))
        return below.lerp(above, places.frac().flatten()).view_as(points)

    def _logs(self, points: Tensor) -> Tensor:
        distances = (points - self.mode) / self.unit
        return (distances.abs() + 1).log() * distances.sign()
