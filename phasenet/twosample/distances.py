"""Distances between distributions, under the Gaussian kernel exp(−‖x − y‖² / 2σ²) and its spectral measure Λ."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from phasenet.nn.frequencies import gaussian_frequencies, median_bandwidth
from phasenet.nn.layers import phase
from phasenet.nn.scaler import Scaler
from phasenet.ops.bags import Bags, BagsLike, as_bags, sample_points
from phasenet.ops.means import ecf
from phasenet.ops.moments import robust_moments
from phasenet.ops.tensors import Floats
from phasenet.options import Count, Positive, checked
from phasenet.twosample.samples import Rng, Sample, check_samples

__all__ = ["kernel_units", "mmd", "paired_mmd", "pairwise_distances", "phase_discrepancy", "unit_frequencies"]

Metric = Literal["phase", "mmd", "paired_mmd"]


def kernel_units(pooled: Tensor, bandwidth: float | None, device: torch.device) -> Scaler:
    """Centre points and divide them by σ, which by default is the median heuristic's on standardised columns."""
    centre, spread = robust_moments(pooled.double().numpy(force=True))
    if bandwidth is not None:
        return Scaler.of(centre, np.full_like(centre, checked("bandwidth", bandwidth, Positive)), device)
    scale = np.where(spread > 0, spread, 1)
    return Scaler.of(centre, scale * median_bandwidth(pooled.cpu() / torch.from_numpy(scale)), device)


def unit_frequencies(count: int, d: int, rng: np.random.Generator) -> Tensor:
    """Draw frequencies from Λ for σ = 1."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    return gaussian_frequencies(checked("num_frequencies", count, Count), d, generator=generator)


def _exact_mmd(bags: Bags, units: Scaler, block: int = 1024) -> Tensor:
    points, owner = units.standardise(bags.points, torch.float64), torch.repeat_interleave(bags.sizes)
    sums, shares = points.new_zeros(len(bags), len(bags)), bags.shares(torch.float64)

    def part(start: int) -> tuple[Tensor, slice, Tensor]:
        """Return a block's points, its bags, and each point's weight in each of those."""
        own = owner[start : start + block]
        return (
            points[start : start + block],
            slice(int(own[0]), int(own[-1]) + 1),
            torch.nn.functional.one_hot(own - own[0]).double()
            * (1 if shares is None else shares[start : start + block, None]),
        )

    for first in range(0, len(points), block):
        rows, row_bags, row_members = part(first)
        for second in range(first, len(points), block):
            columns, column_bags, column_members = part(second)
            kernel = torch.cdist(rows, columns).square_().mul_(-0.5).exp_()
            sums[row_bags, column_bags] += row_members.T @ kernel @ column_members / (2 if first == second else 1)
    sizes = bags.sizes.to(sums)
    return _squared_distances((sums + sums.T) / torch.outer(sizes, sizes)).sqrt_()


def _squared_distances(gram: Tensor) -> Tensor:
    return (gram.diagonal() + gram.diagonal()[:, None] - gram - gram.T).clamp_(min=0)


def pairwise_distances(
    bags: BagsLike,
    metric: Metric = "phase",
    *,
    bandwidth: float | None = None,
    num_frequencies: int | None = 512,
    rng: Rng = None,
) -> Floats:
    """Return the symmetric ``(B, B)`` matrix of a distance between bags, with zeros on its diagonal.

    Args:
        metric: ``"phase"`` is the phase discrepancy ``∫ |ρ_X − ρ_Y|² dΛ``, from 0 to 4, which symmetric noise leaves
            unchanged; its square root is a Euclidean distance. ``"mmd"`` is ``(∫ |φ_X − φ_Y|² dΛ)^½``.
            ``"paired_mmd"`` is the MMD between X − Y and Y − X: noise cannot raise it from 0, but does shrink it.
        bandwidth: σ, in the data's units. By default the columns are standardised and σ is the median heuristic's.
        num_frequencies: How many frequencies estimate the integral. For ``"mmd"``, ``None`` computes it exactly,
            in time that grows with the square of the number of points.
        rng: A seed or a NumPy generator.
    """
    bags, metric = as_bags(bags).detach(), checked("metric", metric, Metric)
    units = kernel_units(sample_points(bags, np.arange(len(bags))), bandwidth, bags.device)
    if metric == "mmd" and num_frequencies is None:
        distances = _exact_mmd(bags, units)
    else:
        frequencies = unit_frequencies(num_frequencies or 0, bags.num_features, np.random.default_rng(rng))
        cf = torch.cat([ecf(units(block), frequencies.to(bags.device)) for block in bags.blocks()])
        if metric == "paired_mmd":  # 4 Im(φ_X conj φ_Y)², multiplied out
            real, imaginary = cf.double().unbind(-1)
            half = real.square() @ imaginary.square().T - (real * imaginary) @ (real * imaginary).T
            distances = (half + half.T).clamp_(min=0).mul_(4 / len(frequencies)).sqrt_()
        else:
            features = (phase(cf) if metric == "phase" else cf.double()).flatten(1)  # a root would magnify rounding
            features = features - features.mean(0)
            distances = _squared_distances(features @ features.T / len(frequencies))
            distances = distances if metric == "phase" else distances.sqrt_()
    return distances.maximum(distances.T).fill_diagonal_(0).double().numpy(force=True)


def _between(
    x: Sample, y: Sample, metric: Metric, bandwidth: float | None, num_frequencies: int | None, rng: Rng
) -> float:
    samples = check_samples(x, y, 1)
    bags = [samples.x.to(samples.device), samples.y.to(samples.device)]
    return float(pairwise_distances(bags, metric, bandwidth=bandwidth, num_frequencies=num_frequencies, rng=rng)[0, 1])


def phase_discrepancy(
    x: Sample, y: Sample, *, bandwidth: float | None = None, num_frequencies: int = 512, rng: Rng = None
) -> float:
    """Return the paper's PhD (equation 4) between two samples. See :func:`pairwise_distances`."""
    return _between(x, y, "phase", bandwidth, num_frequencies, rng)


def mmd(
    x: Sample, y: Sample, *, bandwidth: float | None = None, num_frequencies: int | None = 512, rng: Rng = None
) -> float:
    """Return the maximum mean discrepancy between two samples. See :func:`pairwise_distances`."""
    return _between(x, y, "mmd", bandwidth, num_frequencies, rng)


def paired_mmd(
    x: Sample, y: Sample, *, bandwidth: float | None = None, num_frequencies: int = 512, rng: Rng = None
) -> float:
    """Return the MMD between x − y and y − x, over all pairs of rows. See :func:`pairwise_distances`."""
    return _between(x, y, "paired_mmd", bandwidth, num_frequencies, rng)
