"""Drawing frequencies, and choosing their scale from data."""

import math

import torch
from torch import Tensor

from phasenet.errors import InputError

__all__ = ["gaussian_frequencies", "median_bandwidth", "multiscale_frequencies"]

MOST_FREQUENCIES = 2**18  # a bag's φ then takes 2 MB


def gaussian_frequencies(
    num_frequencies: int, num_features: int, bandwidth: float = 1.0, generator: torch.Generator | None = None
) -> Tensor:
    """Draw ω ~ N(0, I / σ²), the spectral measure of the kernel exp(−‖x − y‖² / 2σ²), with σ the ``bandwidth``."""
    if num_frequencies < 1 or num_features < 1:
        raise InputError(f"at least one frequency and feature is needed, but got {num_frequencies} and {num_features}")
    if num_frequencies > MOST_FREQUENCIES:
        raise InputError(f"num_frequencies must be at most {MOST_FREQUENCIES:,}, but got {num_frequencies}")
    if not 0 < bandwidth < math.inf:
        raise InputError(f"bandwidth must be positive and finite, but got {bandwidth}")
    draw = torch.randn(num_frequencies, num_features, generator=generator, device=getattr(generator, "device", None))
    return draw.to(torch.get_default_device()) / bandwidth


def multiscale_frequencies(num_frequencies: int, num_features: int, generator: torch.Generator) -> Tensor:
    """Draw frequencies for standardised points, with lengths spread evenly in their logarithm.

    A third lie along single features, and reach far enough to resolve fine detail. The rest point anywhere.
    """
    along_axes = num_frequencies if num_features == 1 else num_frequencies // 3
    directions = torch.nn.functional.normalize(torch.randn(num_frequencies, num_features, generator=generator))
    axes = torch.randperm(num_features, generator=generator)[torch.arange(along_axes) % num_features]
    directions[:along_axes] = torch.nn.functional.one_hot(axes, num_features)
    lengths = [
        torch.logspace(-1, math.log10(top), count)
        for top, count in ((32, along_axes), (3, num_frequencies - along_axes))
    ]
    return directions * torch.cat(lengths)[:, None]


def median_bandwidth(points: Tensor, pairs: int = 8192) -> float:
    """Return the median heuristic's σ, where σ² is half the median squared distance between two points.

    The median is over a fixed pseudo-random choice of pairs. Tied pairs are left out, so that discrete data gets a
    positive bandwidth; if all are tied, it is 1.
    """
    rows = torch.randint(len(points), (2, pairs), generator=torch.Generator().manual_seed(0))
    first, second = points.detach()[rows.to(points.device)].cpu().double()
    squares = (first - second).square().sum(1)
    return math.sqrt(squares[squares > 0].median() / 2) if squares.any() else 1.0
