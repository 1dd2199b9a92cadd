"""The mean embedding test (Jitkrittum et al. 2016), and the paper's symmetric version of it."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phasenet.nn.frequencies import median_bandwidth
from phasenet.nn.scaler import Scaler
from phasenet.options import Fraction, checked, up_to
from phasenet.twosample.resampling import Resamples, TestResult, combined, draw_signs, result
from phasenet.twosample.samples import Rng, Sample, Samples, check_samples

__all__ = ["me_test", "sme_test"]

MIN_PAIRS = 10
MOST_TUNING_PAIRS = 4096
MOST_SIGNS = 1024  # beyond this many pairs, runs of them flip together, which is as exact
RIDGE, TUNING_RIDGE = 1e-5, 1e-3
STEPS, RATE = 60, 0.05

Rows = Callable[[Tensor, Tensor], Tensor]  # from rows of x and of y to pairs to compare, shape (2, n, d)


def _kernels(pairs: Tensor, locations: Tensor, width: Tensor | float) -> tuple[Tensor, Tensor]:
    """Return the Gaussian kernel between each point and each location, and its logarithm."""
    squares = pairs.square().sum(-1, keepdim=True) - 2 * pairs @ locations.T + locations.square().sum(1)
    exponent = squares.clamp_(min=0) / (-2 * width**2)
    return exponent.exp(), exponent


def _criterion(pairs: Tensor, locations: Tensor, width: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
    """Return z̄ᵀ(Σ + γI)⁻¹z̄, and its gradients in the locations and in the width's logarithm."""
    kernels, exponent = _kernels(pairs, locations, width)
    z = kernels[0] - kernels[1]
    mean = z.mean(0)
    centred = z - mean
    solved = torch.linalg.solve(centred.T @ centred / len(z) + TUNING_RIDGE * torch.eye(len(mean), dtype=z.dtype), mean)
    slopes = kernels * torch.outer(1 - centred @ solved, 2 * solved / len(z))  # in each kernel's logarithm
    slopes[1].neg_()
    pull = slopes.flatten(0, 1).T @ pairs.flatten(0, 1) - slopes.sum((0, 1))[:, None] * locations
    return mean @ solved, pull / width**2, -2 * (slopes * exponent).sum()


def _optimise(pairs: Tensor, count: int, rng: np.random.Generator) -> tuple[Tensor, float]:
    """Start the locations from a Gaussian fitted to each sample and the width from a grid, then ascend with Adam."""
    starts = []
    for side, share in zip(pairs.clamp(-8, 8), (count - count // 2, count // 2), strict=True):
        mixtures = torch.from_numpy(rng.normal(size=(share, len(side))))
        starts.append(side.mean(0) + mixtures @ (side - side.mean(0)) / len(side) ** 0.5)
    locations, median = torch.cat(starts), median_bandwidth(pairs.flatten(0, 1), 1024)
    width = max(
        (median * 2 ** (step / 2) for step in range(-3, 5)), key=lambda w: _criterion(pairs, locations, w)[0].item()
    )
    point = torch.cat([locations.flatten(), torch.tensor([width]).log()])
    momentum, power = torch.zeros_like(point), torch.zeros_like(point)
    for step in range(1, STEPS + 1):
        _, pull, stretch = _criterion(pairs, point[:-1].view_as(locations), point[-1].exp())
        gradient = torch.cat([pull.flatten(), stretch[None]])
        momentum.lerp_(gradient, 0.1)
        power.lerp_(gradient**2, 0.01)
        point += RATE * momentum / (1 - 0.9**step) / ((power / (1 - 0.99**step)).sqrt() + 1e-12)
    return point[:-1].view_as(locations), point[-1].exp().item()


def _test(
    samples: Samples, rows_per_pair: int, pairs_of: Rows, locations: int, held_out: float, n_resamples: int, rng: Rng
) -> TestResult:
    checked("n_resamples", n_resamples, Resamples), checked("num_locations", locations, Annotated[int, *up_to(1000)])
    generator = np.random.default_rng(rng)
    total = min(len(samples.x), len(samples.y)) // rows_per_pair
    orders = [generator.permutation(len(s))[: total * rows_per_pair].reshape(total, -1) for s in (samples.x, samples.y)]

    def take(start: int, stop: int) -> Tensor:
        def rows(sample: Tensor, order: NDArray[Any]) -> Tensor:
            return sample[torch.from_numpy(order[start:stop].T).to(sample.device)].to(samples.device, torch.float64)

        return pairs_of(*map(rows, (samples.x, samples.y), orders))

    tuning = int(np.clip(checked("train_fraction", held_out, Fraction) * total, 2, min(MOST_TUNING_PAIRS, total - 2)))
    pairs = take(0, tuning)
    units = Scaler([False] * len(samples.names)).to(samples.device)
    units.fit(pairs.flatten(0, 1))

    def standardise(pairs: Tensor) -> Tensor:
        return units.standardise(pairs, torch.float64)

    places, width = _optimise(standardise(pairs).cpu(), locations, generator)
    n = total - tuning
    run = -(-n // MOST_SIGNS)
    sums, squares = [], RIDGE * n * torch.eye(len(places), dtype=torch.float64)
    for start in range(tuning, total, step := run * max(1, min(samples.block_rows, 2**15) // run)):
        z = torch.sub(*_kernels(standardise(take(start, start + step)), places.to(samples.device), width)[0])
        squares += (z.T @ z).cpu()
        sums.append(torch.nn.functional.pad(z, (0, 0, 0, -len(z) % run)).unflatten(0, (-1, run)).sum(1).cpu())
    flipped = combined(draw_signs(sum(map(len, sums)), n_resamples, generator), torch.cat(sums))
    # Flips leave the uncentred Σ zzᵀ unchanged, and the statistic follows from it by the Sherman–Morrison formula.
    uncentred = (flipped * torch.linalg.solve(squares, flipped.T).T).sum(1)
    return result(uncentred / (1 - uncentred / n))


def me_test(
    x: Sample,
    y: Sample,
    *,
    num_locations: int = 10,
    train_fraction: float = 0.2,
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> TestResult:
    """Test whether two samples of independent rows differ in any way, noise included.

    With z_i[j] = k(x_i, t_j) − k(y_i, t_j) for a Gaussian kernel k, the statistic is n z̄ᵀ(Σ + γI)⁻¹z̄. The p-value
    comes from flipping the signs of the z_i, which is exact at every n, unlike the χ² limit. Rows are paired at
    random, so the longer sample's extra rows go unused.

    Args:
        num_locations: The number of locations t_j.
        train_fraction: The share of the pairs, up to 4,096 of them, held out to optimise the locations and the width.

    The other arguments are those of :func:`phase_test`.
    """
    samples = check_samples(x, y, MIN_PAIRS, device)
    return _test(samples, 1, lambda xs, ys: torch.cat([xs, ys]), num_locations, train_fraction, n_resamples, rng)


def sme_test(
    x: Sample,
    y: Sample,
    *,
    num_locations: int = 10,
    train_fraction: float = 0.2,
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> TestResult:
    """Test whether two samples differ by more than symmetric noise, as the paper does.

    This is :func:`me_test` between x − y on half of the rows and y − x on the other half. :func:`phase_test` asks
    the same question with far fewer rows.
    """

    def opposite_differences(xs: Tensor, ys: Tensor) -> Tensor:
        return torch.stack([xs[0] - ys[0], ys[1] - xs[1]])

    samples = check_samples(x, y, 2 * MIN_PAIRS, device)
    return _test(samples, 2, opposite_differences, num_locations, train_fraction, n_resamples, rng)
