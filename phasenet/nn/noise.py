"""Symmetric noise whose strength differs from bag to bag."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats
from phasenet.options import checked

__all__ = ["Family", "bag_noise", "training_levels", "unit_noise", "with_training_noise"]

Family = Literal["gaussian", "laplace", "student_t", "cauchy", "uniform"]

CLEAN_SHARE = 0.35  # of the bags in training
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
    if checked("the noise family", family, Family) != "gaussian":
        return _FROM_UNIFORM[family](lambda: 1 - torch.rand(shape, generator=generator, device=device))
    if device is not None and device.type != "cpu":
        return torch.randn(shape, generator=generator, device=device)
    from phasenet.ops.kernels.normal import standard_normal

    return standard_normal(math.prod(shape), int(torch.randint(2**63 - 1, (), generator=generator))).view(shape)


def bag_noise(
    bags: Bags, variance: Tensor, family: Family = "gaussian", generator: torch.Generator | None = None
) -> Tensor:
    """Draw ``(N, d)`` noise for the points by the paper's protocol.

    Each bag and feature has its own variance, uniform between 0 and ``variance``, of shape ``(d,)`` or ``(B, d)``.
    """
    shares = torch.rand(len(bags), bags.num_features, generator=generator, device=bags.device)
    noise = unit_noise(family, bags.points.shape, generator, bags.device)
    deviations = (shares * variance).sqrt()
    if not noise.is_cpu:
        return noise.mul_(bags.per_point(deviations))
    from phasenet.ops.kernels.points import scale_bags

    return scale_bags(noise, bags.offsets, deviations)


def training_levels(level: float, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Draw each training bag's noise level: 0 for some, and otherwise exponential with a mean of 0.8 ``level``.

    The long tail teaches a model what lies beyond the level that it is prepared for.
    """
    return rng.exponential(0.8 * level, shape) * (rng.random(shape) >= CLEAN_SHARE)


def with_training_noise(
    bags: Bags, levels: Floats, columns: Tensor, rng: np.random.Generator, family: Family = "gaussian"
) -> Bags:
    """Add noise to standardised bags, each at its own level, in the ``columns`` that are 1."""
    generator = torch.Generator(bags.device).manual_seed(int(rng.integers(2**63)))
    variance = torch.from_numpy(levels).to(bags.device, torch.float32)[:, None] * columns
    return bags.with_points(bag_noise(bags, variance, family, generator).add_(bags.points))
