"""Taking known measurement errors out of a bag."""

import torch
from torch import Tensor

from phasenet.ops.bags import Bags

__all__ = ["deconvolved", "qualities", "typical_spreads"]

ROUNDS = 6
TINY = torch.tensor(1e-200, dtype=torch.float64)  # in ONNX a plain number, or a sum with this one, is rounded away


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """Divide values that are not negative, with 0 / 0 as 1."""
    return above.maximum(TINY) / below.maximum(TINY)


def typical_spreads(bags: Bags) -> Tensor:
    """Return each column's median standard deviation within a bag or, if that is 0, the one over all the points."""
    squares = bags.with_points((bags.points - bags.per_point(bags.observed_means())).square()).observed_means()
    within, overall = squares.nanmedian(0).values, (bags.points - bags.points.nanmean(0)).square().nanmean(0)
    return within.where(within > 0, overall).nan_to_num().sqrt()


def qualities(errors: Bags, spreads: Tensor) -> Tensor:
    """Return the log of the share of its information that each bag's errors would leave it, at a typical spread.

    A bag's own spread is kept out, or a model would read that from the quality and be misled by cleaner data.
    """
    r = _ratio(spreads.square(), spreads.square() + errors.points.square())
    return (errors.with_points(r.square()).means() + 1e-6).log()


def deconvolved(bags: Bags, errors: Tensor, missing: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the values as they might be without their errors, and a factor for each point's weight.

    Each column of a bag gets the mean μ and variance σ² that are likeliest if a value is normal with variance σ² + e².
    With r = σ² / (σ² + e²), the value μ + √r (x − μ) then has variance σ², and r² is the share of its information on σ²
    that is left. That share weights the point. Errors of 0 change nothing.

    Args:
        bags: The columns that have errors, in float64.
        errors: e, like the points.
        missing: Flags the values that were filled in, which count for nothing here.
        width: The number of a point's columns, with those that are exact.
    """

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return bags.sums(values * weights) / bags.sums(weights).maximum(TINY)

    shares = bags.shares(torch.float64)
    shares = torch.ones_like(errors[:, :1]) if shares is None else shares[:, None]
    x, squares, given = bags.points, errors.clamp(min=0).square(), shares * (1 - missing.double() + 1e-9)
    r = torch.ones_like(x)
    for _ in range(ROUNDS):
        centre, weights = mean(x, given * r), given * r.square()
        deviations, noise = x - bags.per_point(centre), mean(squares, weights)
        excess = mean(deviations.square(), weights) - noise
        # The excess is kept above 0 smoothly, by about the standard error that the noise gives it.
        doubt = noise * (2 * mean(weights, weights) / bags.sums(weights).maximum(TINY)).sqrt()
        variance = bags.per_point(spread := (excess + (excess.square() + doubt.square()).sqrt()) / 2)
        r = _ratio(variance, variance + squares).clamp(min=1e-6)
    factors = 1 - (1 - r.square()).sum(1) / width
    weights, shrunk = shares * factors[:, None], deviations * r.sqrt()
    shrunk = shrunk - bags.per_point(mean(shrunk, weights))
    stretch = _ratio(spread, mean(shrunk.square(), weights)).sqrt().clamp(max=10)
    return bags.per_point(centre) + shrunk * bags.per_point(stretch), factors
