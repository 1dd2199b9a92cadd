"""Symmetric noise whose strength differs from bag to bag."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from phasenet.bags import Bags
from phasenet.options import checked

__all__ = ["Family", "bag_noise", "unit_noise"]

Family = Literal["gaussian", "laplace", "student_t", "cauchy", "uniform"]

_NORMAL_QUARTILE = 0.6744897501960817
# Each takes a source of uniform numbers in (0, 1].
_FROM_UNIFORM: dict[str, Callable[[Callable[[], Tensor]], Tensor]] = {
    "laplace": lambda u: (u() / u()).log() / math.sqrt(2),
    "student_t": lambda u: (math.tau * u()).cos() * (3 * (u() ** -0.4 - 1)).sqrt(),  # the polar method, for ν = 5
    "cauchy": lambda u: _NORMAL_QUARTILE * (math.pi * (u() - 0.5)).tan(),
    "uniform": lambda u: math.sqrt(12) * (u() - 0.5),
}


def unit_noise(
    family: Family, shape: tuple[int, ...], generator: torch.Generator | None = None, device: torch.device | None = None
) -> Tensor:
    """Draw independent noise of variance 1.

    Student's t has 5 degrees of freedom. Cauchy noise has no variance, and takes the Gaussian's interquartile range.
    Uniform noise is symmetric but not positive definite, so it can flip a phase.
    """
    if checked("the noise family", family, Family) == "gaussian":
        return torch.randn(shape, generator=generator, device=device)
    return _FROM_UNIFORM[family](lambda: 1 - torch.rand(shape, generator=generator, device=device))


def bag_noise(
    bags: Bags, variance: Tensor, family: Family = "gaussian", generator: torch.Generator | None = None
) -> Tensor:
    """Draw ``(N, d)`` noise for the points by the paper's protocol.

    Each bag and feature has its own variance, uniform between 0 and ``variance``, which has shape ``(d,)``.
    """
    shares = torch.rand(len(bags), bags.num_features, generator=generator, device=bags.device)
    noise = unit_noise(family, bags.points.shape, generator, bags.device)
    return bags.per_point((shares * variance).sqrt()).mul_(noise)
