"""Centres, spreads and higher moments."""

import numpy as np
import torch
from torch import Tensor

from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats, is_plain

__all__ = ["bag_moments", "robust_moments"]


def bag_moments(bags: Bags) -> Tensor:
    """Return each bag's means, and its second, third and fourth central moments: shape ``(4, B, d)``, in float64."""
    if is_plain(bags.points):
        from phasenet.ops.kernels import points

        return points.bag_moments(bags.points, bags.offsets, bags.weights)
    bags = bags.to(torch.float64)
    deviations = bags.points - bags.per_point(means := bags.means())
    return torch.stack([means, *(bags.with_points(deviations**power).means() for power in (2, 3, 4))])


def robust_moments(values: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, with wild values pulled in so that they set neither.

    A value is wild if it lies outside the central 98% by more than three times that range's width. A column that is
    constant, up to rounding, has deviation 0.
    """
    trimmed = min(-(-(len(values) - 1) // 100), (len(values) - 1) // 4)
    low, high = np.sort(values, 0)[[trimmed, -1 - trimmed]]
    reach = np.where(high > low, 3 * (high - low), np.inf)  # a rare flag has no central range, and is not wild
    tame = values.clip(low - reach, high + reach) - low
    size = np.abs(tame).max(0).clip(min=1e-300)  # squares of the values themselves could overflow
    spread = size * (tame / size).std(0)
    return low + tame.mean(0), np.where(spread > 1e-15 * np.abs(low), spread, 0.0)
