"""p-values from sign flips and permutations."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from phasenet.options import up_to

__all__ = ["Resamples", "TestResult", "combined", "draw_members", "draw_signs", "pvalues", "result"]

Resamples = Annotated[int, *up_to(100_000)]  # each takes some kilobytes


@dataclass(frozen=True)
class TestResult:
    """A test's statistic, which grows with the evidence, and its p-value, which is at least 1 / (1 + n_resamples)."""

    __test__ = False  # not a test for pytest to collect

    statistic: float
    pvalue: float


def draw_signs(count: int, n_resamples: int, rng: np.random.Generator) -> Tensor:
    """Return a row of ones, which stands for the data as it is, and then ``n_resamples`` rows of random signs."""
    shape = 1 + n_resamples, count
    bits = np.unpackbits(rng.integers(256, size=(shape[0], -(-count // 8)), dtype=np.uint8), 1, count)
    bits[0] = 1
    return torch.from_numpy(bits.view(np.int8)).mul_(2).sub_(1)


def draw_members(chosen: int, count: int, n_resamples: int, rng: np.random.Generator) -> Tensor:
    """Return a row that flags the first ``chosen`` of ``count`` items, and then ``n_resamples`` shuffles of it."""
    members, rows = np.zeros((1 + n_resamples, count), np.int8), np.arange(1, 1 + n_resamples)
    members[0, :chosen] = 1
    for last in range(count - chosen, count):  # Floyd's algorithm, whose time does not grow with the others
        drawn = rng.integers(last + 1, size=n_resamples)
        members[rows, np.where(members[rows, drawn], last, drawn)] = 1
    return torch.from_numpy(members)


def combined(resamples: Tensor, values: Tensor) -> Tensor:
    """Return the product of signs or flags with a matrix, without holding them all as floats."""
    return torch.cat([part.to(values.dtype) @ values for part in resamples.split(4096)])


def pvalues(observed: Tensor, statistics: Tensor) -> Tensor:
    """Return the share of ``statistics``, the data's own included, that reach each observed value up to rounding."""
    return (statistics >= (observed - 1e-6 * (1 + observed.abs()))[..., None]).double().mean(-1)


def result(statistics: Tensor) -> TestResult:
    """Test the first statistic against those of the resamples that follow it."""
    return TestResult(statistics[0].item(), pvalues(statistics[0], statistics).item())
