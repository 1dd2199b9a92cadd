"""The scale on which each column is compared. Noise is additive on one scale only."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.tensors import BLOCK_VALUES, Floats
from phasenet.schema import find_column

__all__ = ["LINEAR", "Scale", "Scales", "chosen_scales"]

Scale = str | Sequence[str] | Mapping[str, str]

# Of the upper 2.5% point's distance from the median, over the lower one's. An exponential distribution has 4.5.
STRONG_SKEW, SOME_SKEW = 5.0, 1.3
SKEW_ROWS = 20_000
FREQUENCIES = np.array([0.07, 0.2, 0.55, 1.0, 1.7, 2.5, 3.6, 5.5, 8.5, 17, 34])  # in the inverse interquartile range
# Of the χ² of an asymmetry: a hint of one, at a p-value of 0.25, and a sure one, at 0.001.
SUSPECT, ASYMMETRIC = 14.0, 31.0
VISIBLE, LEAST_VIEW = 30.0, 0.15  # the excess χ² of a clear difference, and the share that a scale must show of it


@dataclass(frozen=True)
class Scales:
    """Each column's cofactor c, for arcsinh(x / c). It is 0 for log x, and infinite for x itself."""

    cofactors: tuple[float, ...] = ()

    def __call__(self, rows: Tensor) -> Tensor:
        """Return rows on these scales."""
        if all(map(math.isinf, self.cofactors)):
            return rows
        rows = rows.double()
        c = rows.new_tensor(self.cofactors)
        # Many times faster than torch.asinh.
        logs = (rows.abs() + rows.square().add_(c.square()).sqrt_()).log_().sub_(c.where(c > 0, 2).log())
        return logs.mul_(rows.sign()).where(c.isfinite(), rows)

    def name(self, column: int) -> str:
        """Return a column's scale as the option ``scale`` takes it."""
        c = self.cofactors[column] if self.cofactors else math.inf
        return "linear" if math.isinf(c) else f"arcsinh:{c:.4g}" if c else "log"


LINEAR = Scales()


class _Column:
    """Both samples of one column, in bins that are 1% wide."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        counts, sums = np.zeros((2, 2**16)), np.zeros(2**16)
        for own, sample in zip(counts, (x, y), strict=True):
            for block in sample.split(BLOCK_VALUES):
                values = block.clamp(-1e38, 1e38).float().contiguous().numpy(force=True)
                bins = values.view(np.uint32) >> 16  # the sign, the exponent and seven bits
                own += np.bincount(bins, minlength=2**16)
                sums += np.bincount(bins, values, 2**16)
        used = np.flatnonzero(counts.any(0))
        means = sums[used] / counts[:, used].sum(0)
        self.values, self.counts = np.sort(means), counts[:, used[means.argsort()]]

    def quantiles(self, values: Floats, shares: list[float], chosen: Any = slice(None)) -> Floats:
        order = values[chosen].argsort()
        ends = self.counts.sum(0)[chosen][order].cumsum()
        return values[chosen][order][ends.searchsorted(np.multiply(shares, ends[-1]))]

    def statistics(self, cofactor: float) -> tuple[float, float]:
        """Return χ² of the asymmetry on a scale, and the excess of that of any difference over its freedom."""
        values = Scales((cofactor,))(torch.from_numpy(self.values)[:, None])[:, 0].numpy()
        low, high = self.quantiles(values, [0.25, 0.75])
        angles = torch.from_numpy(np.outer(values - low, FREQUENCIES / (high - low or np.ptp(values))))
        waves, sizes = torch.complex(angles.cos(), angles.sin()), self.counts.sum(1)
        shares = torch.from_numpy(self.counts / sizes[:, None])
        cf, found = shares.to(waves) @ waves, []
        for sides in (
            ((waves * cf[1].conj()).imag, (cf[0] * waves.conj()).imag),
            [torch.view_as_real(own).flatten(1) for own in (waves - cf[1], cf[0] - waves)],
        ):
            mean = shares[0] @ sides[0]
            covariance: Any = sum(
                ((own - mean).T * share / size) @ (own - mean)
                for own, share, size in zip(sides, shares, sizes, strict=True)
            )
            covariance = covariance + (1e-3 * covariance.trace() / len(mean) + 1e-30) * torch.eye(len(mean))
            found.append(float(mean @ torch.linalg.solve(covariance, mean)))
        return found[0], found[1] - 2 * len(FREQUENCIES)

    @property
    def negative(self) -> bool:
        """Whether enough values are below 0 to show the width of the noise there."""
        return bool(self.counts[:, self.values < 0].sum() > 0.01 * self.counts.sum())

    @property
    def natural(self) -> float:
        """A cofactor that takes out the skew, and does not magnify the values near 0."""
        if self.negative:
            return float(f"{-2.5 * self.quantiles(self.values, [0.5], self.values < 0)[0]:.2g}")
        return float(f"{self.quantiles(abs(self.values), [0.25], self.values != 0)[0]:.2g}") if self.values.any() else 1

    def explaining(self) -> float:
        """Return the cofactor on whose scale symmetric noise explains the difference, or else the natural one."""
        statistics, natural = cache(self.statistics), self.natural
        found, visible = statistics(natural)
        if found < SUSPECT and visible < VISIBLE:
            return natural

        def cost(cofactor: float) -> float:
            found, seen = statistics(cofactor)
            if visible > VISIBLE and seen < LEAST_VIEW * visible:
                return 1e12  # a blind scale explains nothing
            return found + (min(4, abs(math.log2(cofactor / natural))) if 0 < cofactor < math.inf else 2)

        best = min((natural * 2.0**power for power in range(-2 if self.negative else -6, 8)), key=cost)
        power = optimize.minimize_scalar(lambda own: cost(best * 2**own), bounds=(-1, 1), options={"xatol": 0.002}).x
        best = min([best, float(f"{best * 2**power:.4g}"), math.inf] + [0.0] * bool(self.values[0] > 0), key=cost)
        return best if cost(best) < ASYMMETRIC + 4 else natural


def _skewed(x: Tensor, y: Tensor) -> Floats:
    """Flag the columns that are strongly skewed in either sample and, if a third are, those that are at all."""
    ratios = []
    for sample in x, y:
        rows = np.sort(sample[:: 1 + len(sample) // SKEW_ROWS].double().numpy(force=True), 0)
        low, middle, high = rows[(np.array([0.025, 0.5, 0.975]) * len(rows)).astype(int)]
        distinct = (rows[1:] != rows[:-1]).sum(0)
        ratios.append(np.where(distinct >= 10, (high - middle) / (middle - low + 1e-9 * (high - low) + 1e-300), 0))
    strong = np.max(ratios, 0) > STRONG_SKEW
    return np.max(ratios, 0) > SOME_SKEW if strong.mean() >= 1 / 3 else strong


def _cofactor(scale: str, x: Tensor, y: Tensor, name: str) -> float:
    kind, _, number = str(scale).partition(":")
    if scale == "log" and min(x.min().item(), y.min().item()) <= 0:
        raise InputError(f"scale is log for column {name!r}, which has values of 0 or less: use arcsinh")
    if scale in ("linear", "log", "arcsinh"):
        return math.inf if scale == "linear" else 0.0 if scale == "log" else _Column(x, y).natural
    try:
        if kind == "arcsinh" and 0 < float(number) < math.inf:
            return float(number)
    except ValueError:
        pass
    raise InputError(
        f"scale must be auto, linear, log, or arcsinh with a cofactor as in arcsinh:150, but got {scale!r}"
    )


def chosen_scales(scale: Scale, x: Tensor, y: Tensor, names: list[str]) -> Scales:
    """Take one scale for all the columns, a list with one for each, or a mapping that leaves the others to ``auto``."""
    if isinstance(scale, Mapping):
        given = {find_column(str(name), names, "scale: the list of columns"): own for name, own in scale.items()}
        scale = [given.get(column, "auto") for column in range(len(names))]
    each = list(scale) if isinstance(scale, list | tuple) else [str(scale)] * len(names)
    if len(each) != len(names):
        raise InputError(f"scale has {len(each)} entries, but there are {len(names)} columns")
    skewed, found = _skewed(x, y) if "auto" in each else np.zeros(0), []
    for column, own in enumerate(each):
        if own != "auto":
            found.append(_cofactor(own, x[:, column], y[:, column], names[column]))
        else:
            found.append(_Column(x[:, column], y[:, column]).explaining() if skewed[column] else math.inf)
    return Scales(tuple(found))
