"""Standard normal numbers on a CPU, where torch draws them one after another on a single thread.

Each pair is the Box–Muller transform of one output of SplitMix64 (Steele, Lea and Flood 2014). That generator can
jump to any position, so the work splits over vector lanes and threads, and depends on the number of neither.
"""

import math

import numpy as np
import torch
from numba import njit
from torch import Tensor

from phasenet.ops.kernels.jit import Array, kernel
from phasenet.ops.kernels.simd import WIDTH, cos_sin, load, store
from phasenet.system.threads import run_ranges

__all__ = ["standard_normal"]

PAIRS = 256  # in a tile, which holds their first members and then their second ones


@njit(forceinline=True)
def _splitmix(seed: int, position: int) -> np.uint64:
    z = np.uint64(seed) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@njit(forceinline=True)
def _log(x: np.float32) -> np.float32:
    """Return ln x by the series of 2 artanh, since a call to libm would stop vectorisation."""
    bits, one = np.float32(x).view(np.int32), np.float32(1)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa from 1 / √2 to √2
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - one) / (mantissa + one)
    q = s * s
    series = np.float32(2) + q * (np.float32(2 / 3) + q * (np.float32(2 / 5) + q * np.float32(2 / 7)))
    return np.float32(np.int32(exponent)) * np.float32(math.log(2)) + s * series


@kernel
def _fill(tiles: Array, seed: int, low: int, high: int) -> None:
    unit = np.float32(2.0**-31)
    for number in range(low, high):
        tile = tiles[number]
        for i in range(PAIRS):
            bits = _splitmix(seed, number * PAIRS + i)
            uniform = (np.float32(np.int32(bits >> np.uint64(33))) + np.float32(0.5)) * unit
            tile[i] = np.sqrt(np.float32(-2) * _log(uniform))
            tile[PAIRS + i] = np.float32(np.int32(bits)) * (unit / np.float32(2))  # an angle, in turns
        for i in range(0, PAIRS, WIDTH):
            radius, (cos, sin) = load(tile, i), cos_sin(load(tile, PAIRS + i))
            store(tile, i, radius * cos)
            store(tile, PAIRS + i, radius * sin)


def standard_normal(count: int, seed: int) -> Tensor:
    """Return the first ``count`` float32 numbers of the sequence that a seed below 2⁶³ starts."""
    tiles = torch.empty(-(-count // (2 * PAIRS)), 2 * PAIRS, dtype=torch.float32)
    array = tiles.numpy()
    run_ranges(lambda low, high: _fill(array, seed, low, high), len(array), count)
    return tiles.view(-1)[:count]
