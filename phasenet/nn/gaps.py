"""Filling a bag's gaps from the rest of it."""

import torch
from torch import Tensor, nn

from phasenet.ops.bags import Bags
from phasenet.ops.moments import robust_moments

__all__ = ["Filler"]

ROUNDS, STEPS = 4, 6  # of the fit, and of each solution
SHRINKAGE = 0.01
REACH = 8.0  # standard deviations, within which a value counts towards another's


def _likeliest(values: Tensor, missing: Tensor, precision: Tensor) -> Tensor:
    """Set each row's missing values to their mean given the others, for a centred normal, by conjugate gradients."""
    values, scales = values.masked_fill(missing, 0), missing / precision.diagonal()
    residual = -values @ precision
    direction = residual * scales
    size = (residual * direction).sum(1, keepdim=True)
    for _ in range(min(STEPS, len(precision))):
        change = direction @ precision
        step = size / ((direction * change).sum(1, keepdim=True) + 1e-20)
        values, residual, before = values + step * direction, residual - step * change, size
        size = (residual.square() * scales).sum(1, keepdim=True)
        direction = residual * scales + size / (before + 1e-20) * direction
    return values


class Filler(nn.Module):
    """Gives a gap its bag's mean, corrected by the point's other values.

    Attributes:
        precisions: The inverse covariances of the bags' means, and of the points about those.
    """

    centre: Tensor
    scale: Tensor
    precisions: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        for name in ("centre", "scale"):
            self.register_buffer(name, torch.ones(width, dtype=torch.float64))
        self.register_buffer("precisions", torch.eye(width, dtype=torch.float64).repeat(2, 1, 1))

    def fit(self, bags: Bags) -> None:
        """Learn from a sample of bags, by filling their gaps and measuring the covariances in turn."""
        points = bags.drawn_points()
        points = points.where(points.isfinite(), points.nanmedian(0).values.nan_to_num())
        self.centre, spread = (torch.from_numpy(own).to(points) for own in robust_moments(points.numpy(force=True)))
        self.scale = spread.where(spread > 0, 1)
        for _ in range(ROUNDS):
            means, deviations = self._parts(bags)
            for precision, rows in zip(
                self.precisions, (means, bags.with_points(deviations).drawn_points()), strict=True
            ):
                covariance = rows.T @ rows / len(rows)
                precision.copy_((covariance + (SHRINKAGE * covariance.diagonal() + 1e-9).diag()).inverse())

    def forward(self, bags: Bags) -> Bags:
        """Return float64 bags without their gaps."""
        means, deviations = self._parts(bags)
        filled = self.centre + self.scale * (bags.per_point(means) + deviations)
        return bags.with_points(filled.where(bags.points.isnan(), bags.points))

    def _parts(self, bags: Bags) -> tuple[Tensor, Tensor]:
        bags = bags.with_points(((bags.points - self.centre) / self.scale).clamp(-REACH, REACH))
        means = bags.observed_means()
        means = _likeliest(means, means.isnan(), self.precisions[0])
        return means, _likeliest(bags.points - bags.per_point(means), bags.points.isnan(), self.precisions[1])
