"""Telling rows that depend on their neighbours from rows that are merely sorted.

Sorting independent rows gives each column a smooth trend with independent scatter about it. So the rows are cut
into windows, each window's ranks lose their straight-line trend, and what is left should have no autocorrelation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from torch import Tensor

from phasenet.ops.tensors import Floats
from phasenet.twosample.samples import take_rows

__all__ = ["Dependence", "serial_dependence", "sort_keys"]

WINDOWS, SHORTEST, LONGEST = 16, 20, 2048
FALSE_ALARMS = 5e-4
HARMLESS = 0.05  # an autocorrelation that barely moves a test's level


@dataclass(frozen=True)
class Dependence:
    """The column that depends most on the row before, its autocorrelation, and a block length that would do."""

    column: int
    autocorrelation: float
    block: int


def _one_way(steps: Floats, least: int) -> np.ndarray:
    """Flag the columns that nearly always move one way, as one does that is sorted within the values of another."""
    moves = np.sign(steps)
    return np.abs(moves.sum(0)) >= np.maximum(least, 0.8 * np.abs(moves).sum(0))


def sort_keys(steps: Floats) -> np.ndarray:
    """Flag the columns that the rows are sorted by: the first keys, then those that break their ties, and so on."""
    keys, tied = _one_way(steps, 1), (steps == 0).mean(0) > 0.3
    while (found := ~keys & _one_way(steps[~steps[:, keys & tied].any(1)], 6)).any():
        keys |= found
    return keys


def _autocorrelations(window: Floats) -> Floats:
    """Return each column's autocorrelation at lags 0, 1, … up to half the window; 0 for a sorted or constant one."""
    length = len(window)
    ranks, position = stats.rankdata(window, axis=0) - (length + 1) / 2, np.arange(length) - (length - 1) / 2
    residuals = ranks - np.outer(position, position @ ranks / (position @ position))
    products = np.fft.irfft(np.abs(np.fft.rfft(residuals, 2 * length, 0)) ** 2, axis=0)[: length // 2]
    usable = (products[0] > 1e-6) & ~_one_way(np.diff(window, axis=0), 1)
    bias = -2 / length  # from detrending
    return np.where(usable, products / np.where(usable, products[0], 1) - bias, 0)


def serial_dependence(sample: Tensor) -> Dependence | None:
    """Return the strongest dependence between neighbouring rows, if there is clearly one that matters."""
    count = min(WINDOWS, len(sample) // SHORTEST, max(3, len(sample) // 50))
    if count == 0:
        return None
    length = min(LONGEST, len(sample) // count)
    starts = np.linspace(0, len(sample) - length, count).astype(np.int64)
    windows = [take_rows(sample, start + np.arange(length)) for start in starts]
    keys = sort_keys(np.concatenate(np.diff(windows, axis=1)))
    each = np.stack([_autocorrelations(window) for window in windows]) * ~keys
    # Trimming passes over the few windows in which sorted rows jump from one class to the next.
    by_lag = stats.trim_mean(each, 0.2, axis=0)
    column = int(by_lag[1].argmax())
    threshold = -special.ndtri(FALSE_ALARMS / sample.shape[1]) * 1.07 / (count * length) ** 0.5
    if by_lag[1, column] < max(HARMLESS, threshold):
        return None
    # The number of lags until the autocorrelation falls to a tenth.
    memory = np.minimum.accumulate(by_lag[1:] > by_lag[1, column] / 10, 0).sum(0).max()
    return Dependence(column, min(1, float(by_lag[1, column])), 10 * int(memory))
