"""Layers that turn each bag into a vector of Fourier, phase or cumulant features."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from phasenet.errors import InputError
from phasenet.nn.frequencies import gaussian_frequencies, median_bandwidth
from phasenet.ops.bags import Bags, BagsLike, as_bags
from phasenet.ops.means import ecf, ecgf
from phasenet.ops.tensors import exporting
from phasenet.options import Positive, checked

__all__ = ["CumulantLayer", "FourierLayer", "PhaseLayer", "phase"]

BLOCK_PAIRS = 2**17  # of a bag and a frequency: a CPU is much faster if the temporaries fit its cache


def phase(cf: Tensor, eps: float = 1e-12) -> Tensor:
    """Return ρ = φ / |φ|, which additive symmetric positive-definite noise leaves unchanged.

    Args:
        cf: Values of φ as (real, imaginary) pairs, shape ``(..., 2)``.
        eps: Added to |φ|², so that the value and the gradient are finite where φ vanishes.
    """
    real, imaginary = (cf * cf).unbind(-1)
    # Reducing or broadcasting over an axis of two is slower than working on its halves.
    inverse = torch.rsqrt(real + imaginary + eps)
    return cf * torch.stack((inverse, inverse), -1)


def _suited(bags: BagsLike, weights: Tensor) -> Bags:
    """Return bags in the precision of a layer's ``(m, d)`` weights, or at least float32."""
    bags = as_bags(bags)
    if bags.num_features != weights.shape[1]:
        raise InputError(f"this layer takes {weights.shape[1]} features, but the bags have {bags.num_features}")
    return bags.to(torch.promote_types(weights.dtype, torch.float32))


class FourierLayer(nn.Module):
    """Fourier features Φ = [Re φ(ω_1), Im φ(ω_1), …, Im φ(ω_m)] / √m of each bag.

    At the start, the inner product of two bags' features estimates that of their mean embeddings under the kernel
    exp(−‖x − y‖² / 2σ²).

    Args:
        in_features: The points' dimension d.
        num_frequencies: m. The output has 2m columns.
        bandwidth: σ. The frequencies start as N(0, I / σ²). :meth:`from_bags` takes σ from data.
        learnable: Whether the frequencies are trained.
        generator: The source of the first frequencies; torch's global one by default.

    Example:
        >>> FourierLayer(3, 16)(torch.randn(8, 100, 3)).shape
        torch.Size([8, 32])
    """

    def __init__(
        self,
        in_features: int,
        num_frequencies: int,
        bandwidth: float = 1.0,
        *,
        learnable: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.num_frequencies, self.out_features = in_features, num_frequencies, 2 * num_frequencies
        frequencies = gaussian_frequencies(num_frequencies, in_features, bandwidth, generator)
        self.frequencies = nn.Parameter(frequencies, requires_grad=learnable)

    @classmethod
    def from_bags(
        cls, bags: BagsLike, num_frequencies: int, *, learnable: bool = True, generator: torch.Generator | None = None
    ) -> Self:
        """Build a layer for these bags, on their device, with the bandwidth of the median heuristic."""
        bags = as_bags(bags)
        bandwidth = median_bandwidth(bags.points)
        layer = cls(bags.num_features, num_frequencies, bandwidth, learnable=learnable, generator=generator)
        return layer.to(bags.device)

    @torch.no_grad()
    def reset_parameters(self, bandwidth: float = 1.0, generator: torch.Generator | None = None) -> None:
        """Draw the frequencies anew."""
        self.frequencies.copy_(gaussian_frequencies(self.num_frequencies, self.in_features, bandwidth, generator))

    def characteristic(self, bags: BagsLike) -> Tensor:
        """Return φ at this layer's frequencies, shape ``(B, m, 2)``, in their precision or at least float32."""
        return ecf(_suited(bags, self.frequencies), self.frequencies)

    def features(self, cf: Tensor) -> Tensor:
        """Turn ``(B, m, 2)`` values of φ into this layer's ``(B, 2m)`` output."""
        return cf.flatten(1) / math.sqrt(cf.shape[1])

    def forward(self, bags: BagsLike) -> Tensor:
        """Map ``Bags``, a ``(B, n, d)`` tensor or a list of ``(n_i, d)`` ones to features of shape ``(B, 2m)``."""
        cf, step = self.characteristic(bags), max(1, BLOCK_PAIRS // self.num_frequencies)
        if cf.is_cpu and not (torch.compiler.is_compiling() or exporting()) and len(cf) > step:
            return torch.cat([self.features(block) for block in cf.split(step)]).to(self.frequencies.dtype)
        return self.features(cf).to(self.frequencies.dtype)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, num_frequencies={self.num_frequencies}"


class PhaseLayer(FourierLayer):
    """Phase features Ψ: Fourier features with each (real, imaginary) pair scaled to length 1 / √m.

    Adding symmetric positive-definite noise to a bag's distribution leaves them unchanged (equation 3 of Law, Yau
    and Sejdinovic, 2017). The arguments are those of :class:`FourierLayer`.
    """

    def features(self, cf: Tensor) -> Tensor:
        return super().features(phase(cf))


class CumulantLayer(nn.Module):
    """Cumulant features K(t_j) / ‖t_j‖ of each bag, with K(t) = log mean exp(t·x).

    Each lies between the mean and the largest of the points' projections on t_j, and nears the largest as t_j grows.

    Args:
        in_features: The points' dimension d.
        num_directions: m, the number of output columns.
        length: The directions start at random, with this length. At 4 or more, 1% of standardised points can show.
        learnable: Whether the directions are trained.
        generator: The source of the first directions; torch's global one by default.

    Example:
        >>> CumulantLayer(3, 16)(torch.randn(8, 100, 3)).shape
        torch.Size([8, 16])
    """

    def __init__(
        self,
        in_features: int,
        num_directions: int,
        length: float = 4.0,
        *,
        learnable: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, num_directions
        units = nn.functional.normalize(gaussian_frequencies(num_directions, in_features, generator=generator))
        self.directions = nn.Parameter(checked("length", length, Positive) * units, requires_grad=learnable)

    def forward(self, bags: BagsLike) -> Tensor:
        """Map ``Bags``, a ``(B, n, d)`` tensor or a list of ``(n_i, d)`` ones to features of shape ``(B, m)``."""
        values = ecgf(_suited(bags, self.directions), self.directions)
        return (values / self.directions.norm(dim=1).clamp(min=1e-6)).to(self.directions.dtype)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, num_directions={self.out_features}"
