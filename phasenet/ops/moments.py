"""Centres and spreads that a few wild values do not move."""

import numpy as np

from phasenet.ops.tensors import Floats

__all__ = ["robust_moments"]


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
