"""The plain facts about a bag that every model checks it by."""

from typing import NamedTuple

import torch
from torch import Tensor

from phasenet.ops.bags import Bags
from phasenet.ops.moments import bag_moments

__all__ = ["KINDS", "Profile"]

KINDS = "mean", "spread", "skew", "tails"
LEAST_SPREAD = 0.003  # of a column's over all the bags
LEAST_TAILS = 0.1


class Profile(NamedTuple):
    """Moments of encoded bags.

    Attributes:
        sizes: Each bag's total weight, or its number of points.
        facts: Each of the ``KINDS`` of fact about every column in turn, and then the covariates.
    """

    sizes: Tensor
    means: Tensor
    spreads: Tensor
    covariates: Tensor
    facts: Tensor

    @classmethod
    def of(cls, bags: Bags) -> "Profile":
        """Measure some encoded bags."""
        means, seconds, thirds, fourths = bag_moments(bags)
        variances = seconds + LEAST_SPREAD**2
        skews = thirds / (variances * variances.sqrt())
        # By Pearson's inequality this is 0 for two spikes, so it falls as a bag splits into two clumps.
        tails = (fourths - seconds.square()) / variances.square() - skews.square()
        covariates = means[:, :0] if bags.covariates is None else bags.covariates.double()
        facts = means.clamp(-1e9, 1e9), variances.log() / 2, skews, (tails.clamp(min=0) + LEAST_TAILS).log(), covariates
        return cls(
            bags.totals.float().clamp(1e-30, 1e30), means, seconds.sqrt(), covariates, torch.cat(facts, 1).float()
        )
