"""Both kinds of mean in float32 on a CPU, compiled by Numba.

The unit of work is a tile of angles, ``ROWS`` points by ``WIDTH`` frequencies, that stays in the first-level cache.
Sums are float32 within a tile and float64 across tiles. No result depends on the number of threads.
"""

import math

import numpy as np
import torch
from numba import njit
from torch import Tensor

from phasenet.ops.kernels.chunks import chunk_length
from phasenet.ops.kernels.jit import Array, kernel
from phasenet.ops.kernels.simd import WIDTH, add_to, cos_sin, decay, load, load_pairs, maximum, store, zero
from phasenet.ops.tensors import on_host
from phasenet.system.threads import run_tasks

__all__ = ["backward", "forward"]

ROWS = 64


@njit(forceinline=True)
def _scratch(rows: int) -> Array:
    """Return room for ``rows`` vectors, and for ``_product``'s overhang, that starts on a cache line."""
    memory = np.empty((rows + 3) * WIDTH + 16, np.float32)
    return memory[(64 - np.int64(memory.ctypes.data) % 64) % 64 // 4 :]


@njit(forceinline=True)
def _product(a: Array, at: int, down: int, across: int, rows: int, depth: int, b: Array, bt: int, out: Array) -> None:
    """Set vector i of ``out`` to Σ_k a[at + i·down + k·across] · (vector bt + k of ``b``), for i < rows, k < depth."""
    for i in range(0, rows, 4):
        # Past the end, the last row is computed again. Unsigned positions spare Numba's test for negative ones.
        a0, a1 = at + i * down, at + min(i + 1, rows - 1) * down
        a2, a3 = at + min(i + 2, rows - 1) * down, at + min(i + 3, rows - 1) * down
        s0 = s1 = s2 = s3 = zero()
        for k in range(depth):
            vector = load(b, (bt + k) * WIDTH)
            s0 = s0 + vector * a[np.uint64(a0 + k * across)]
            s1 = s1 + vector * a[np.uint64(a1 + k * across)]
            s2 = s2 + vector * a[np.uint64(a2 + k * across)]
            s3 = s3 + vector * a[np.uint64(a3 + k * across)]
        store(out, i * WIDTH, s0)
        store(out, (i + 1) * WIDTH, s1)
        store(out, (i + 2) * WIDTH, s2)
        store(out, (i + 3) * WIDTH, s3)


@kernel
def _pack(matrix: Array, factor: float, depth: int) -> Array:
    """Scale a matrix and lay it out as (blocks of WIDTH rows, depth ≥ columns, WIDTH), flat and padded with zeros."""
    packed = _scratch(-(-len(matrix) // WIDTH) * depth)
    packed[:] = 0
    for j in range(len(matrix)):
        for k in range(matrix.shape[1]):
            packed[(j // WIDTH * depth + k) * WIDTH + j % WIDTH] = matrix[j, k] * factor
    return packed


@njit(forceinline=True)
def _weight(weights: Array | None, row: int) -> np.float32:
    """Numba compiles the case without weights apart, and there multiplying by this costs nothing."""
    if weights is None:
        return np.float32(1)
    return weights[np.uint64(row)]


@njit(forceinline=True)
def _add_waves(
    tile: Array, weights: Array | None, first: int, rows: int, at: int, real: Array, imaginary: Array
) -> None:
    cos_sum = sin_sum = zero()
    for i in range(rows):
        (cos, sin), weight = cos_sin(load(tile, i * WIDTH)), _weight(weights, first + i)
        cos_sum, sin_sum = cos_sum + cos * weight, sin_sum + sin * weight
    add_to(real, at, cos_sum)
    add_to(imaginary, at, sin_sum)


@njit(forceinline=True)
def _add_tilted(tile: Array, weights: Array | None, first: int, rows: int, at: int, peaks: Array, sums: Array) -> None:
    before = peak = load(peaks, at)
    for i in range(rows):
        if _weight(weights, first + i) > 0:
            peak = maximum(peak, load(tile, i * WIDTH))
    total = zero()
    for i in range(rows):
        total = total + decay(peak - load(tile, i * WIDTH)) * _weight(weights, first + i)
    store(sums, at, load(sums, at) * decay(peak - before) + total)
    store(peaks, at, peak)


@kernel
def _forward(
    x: Array,
    d: int,
    offsets: Array,
    turns: Array,
    weights: Array | None,
    chunk: int,
    low: int,
    high: int,
    out: Array,
    spare: Array,
    tilted: bool,
) -> None:
    """Compute the chunks that start in rows ``low`` to ``high``; ``out`` and ``spare`` have 2m columns."""
    m = out.shape[1] // 2
    blocks = -(-m // WIDTH)
    tile, real, imaginary = _scratch(ROWS), np.empty(blocks * WIDTH), np.empty(blocks * WIDTH)
    peaks, sums = _scratch(blocks), _scratch(blocks)
    bag = np.searchsorted(offsets, low, side="right") - 1
    while offsets[bag] < high:
        begin, end = offsets[bag], offsets[bag + 1]
        for start in range(begin + -(-max(low - begin, 0) // chunk) * chunk, min(end, high), chunk):
            stop = min(start + chunk, end)
            if tilted:
                peaks[:], sums[:] = -3e38, 0
            else:
                real[:], imaginary[:] = 0, 0
            for first in range(start, stop, ROWS):
                rows = min(ROWS, stop - first)
                for block in range(blocks):
                    _product(x, first * d, d, 1, rows, d, turns, block * d, tile)
                    if tilted:
                        _add_tilted(tile, weights, first, rows, block * WIDTH, peaks, sums)
                    else:
                        _add_waves(tile, weights, first, rows, block * WIDTH, real, imaginary)
            target, share = out[bag] if start == begin else spare[start // chunk], 1 / (end - begin)
            if tilted:
                for j in range(m):
                    target[2 * j], target[2 * j + 1] = peaks[j], sums[j] * share
            else:
                for j in range(m):
                    target[2 * j], target[2 * j + 1] = real[j] * share, imaginary[j] * share
        bag += 1


@kernel
def _add_later_chunks(offsets: Array, chunk: int, out: Array, spare: Array, tilted: bool) -> None:
    total = np.empty(out.shape[1])
    for bag in range(len(out)):
        if offsets[bag + 1] - offsets[bag] > chunk:
            for j in range(len(total)):
                total[j] = out[bag, j]
            for start in range(offsets[bag] + chunk, offsets[bag + 1], chunk):
                later = spare[start // chunk]
                if tilted:
                    for j in range(0, len(total), 2):
                        peak = max(total[j], later[j])
                        total[j + 1] = total[j + 1] * np.exp(total[j] - peak) + later[j + 1] * np.exp(later[j] - peak)
                        total[j] = peak
                else:
                    for j in range(len(total)):
                        total[j] += later[j]
            for j in range(len(total)):
                out[bag, j] = total[j]


@kernel
def _backward(
    grad: Array,
    x: Array,
    d: int,
    offsets: Array,
    turns: Array,
    w: Array,
    weights: Array | None,
    low: int,
    high: int,
    dx: Array,
    dw: Array,
    slopes: Array,
    tilted: bool,
) -> None:
    """Fill rows ``low`` to ``high`` of ``dx``, and add their share to ``dw``, which is packed as ``turns`` is.

    ``grad`` has shape (B, blocks · WIDTH, 2), and ``w`` is the packed transpose of the frequencies. ``slopes`` gets
    each point's, summed over the frequencies. An empty output is skipped.
    """
    blocks, spans = grad.shape[1] // WIDTH, -(-d // WIDTH)
    tile, part, dx_tile = _scratch(ROWS), _scratch(max(ROWS, d)), np.zeros((ROWS, spans * WIDTH))
    sums = _scratch(ROWS)
    first_bag = np.searchsorted(offsets, low, side="right") - 1
    for first in range(low, high, ROWS):
        rows = min(ROWS, high - first)
        while offsets[first_bag + 1] <= first:
            first_bag += 1
        for block in range(blocks):
            _product(x, first * d, d, 1, rows, d, turns, block * d, tile)
            bag = first_bag
            while offsets[bag] < first + rows:  # each angle becomes the loss's slope in it
                left, right = load_pairs(grad, (bag * blocks + block) * 2 * WIDTH)
                share = 1 / (offsets[bag + 1] - offsets[bag])
                begin, end = max(offsets[bag] - first, 0), min(offsets[bag + 1] - first, rows)
                if tilted:
                    for i in range(begin, end):
                        slope = right * share * decay(left - load(tile, i * WIDTH))
                        store(tile, i * WIDTH, slope * _weight(weights, first + i))
                else:
                    real, imaginary = left * share, right * share
                    for i in range(begin, end):
                        cos, sin = cos_sin(load(tile, i * WIDTH))
                        store(tile, i * WIDTH, (imaginary * cos - real * sin) * _weight(weights, first + i))
                bag += 1
            for i in range(rows if slopes.size else 0):
                store(sums, i * WIDTH, load(tile, i * WIDTH) + (load(sums, i * WIDTH) if block else zero()))
            if dw.size:
                _product(x, first * d, 1, d, d, rows, tile, 0, part)
                for k in range(d):
                    add_to(dw, (block * d + k) * WIDTH, load(part, k * WIDTH))
            for span in range(spans if dx.size else 0):
                _product(tile, 0, WIDTH, 1, rows, WIDTH, w, (span * blocks + block) * WIDTH, part)
                for i in range(rows):
                    add_to(dx_tile, (i * spans + span) * WIDTH, load(part, i * WIDTH))
        for i in range(rows if slopes.size else 0):
            total = np.float32(0)
            for lane in range(WIDTH):
                total += sums[np.uint64(i * WIDTH + lane)]
            slopes[first + i] = total
        if dx.size:
            for i in range(rows):
                for k in range(d):
                    dx[first + i, k] = dx_tile[i, k]
            dx_tile[:] = 0


def _cuts(n: int, m: int, d: int, most: int = 64) -> list[int]:
    """Cut n rows into tasks that are each worth waking a thread for."""
    tasks = max(1, min(most, n, n * m * (d + 12) // 5_000_000))
    return [n * task // tasks for task in range(tasks + 1)]


def forward(points: Tensor, offsets: Tensor, frequencies: Tensor, weights: Tensor | None, tilted: bool) -> Tensor:
    """See :class:`phasenet.ops.kernels.Backend`."""
    (n, d), m = points.shape, frequencies.shape[0]
    x, bounds, own = points.numpy(force=True).ravel(), offsets.numpy(), on_host(weights)
    turns = _pack(frequencies.numpy(force=True), 1.0 if tilted else 1 / math.tau, d)
    chunk, cuts = chunk_length(n), _cuts(n, m, d)
    result = points.new_empty(len(bounds) - 1, m, 2)
    out, spare = result.numpy().reshape(-1, 2 * m), np.empty((n // chunk + 1, 2 * m), np.float32)
    run_tasks(
        lambda i: _forward(x, d, bounds, turns, own, chunk, cuts[i], cuts[i + 1], out, spare, tilted), len(cuts) - 1
    )
    _add_later_chunks(bounds, chunk, out, spare, tilted)
    return result


def backward(
    grad: Tensor,
    points: Tensor,
    offsets: Tensor,
    frequencies: Tensor,
    weights: Tensor | None,
    for_points: bool,
    for_frequencies: bool,
    tilted: bool,
    slopes: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """See :class:`phasenet.ops.kernels.Backend`. Any ``(N,)`` ``slopes`` get each point's, over all the frequencies."""
    (n, d), m = points.shape, frequencies.shape[0]
    blocks = -(-m // WIDTH)
    if m % WIDTH:
        grad = torch.nn.functional.pad(grad, (0, 0, 0, -m % WIDTH))
    g, x, bounds, omega = (
        grad.numpy(force=True),
        points.numpy(force=True).ravel(),
        offsets.numpy(),
        frequencies.numpy(force=True),
    )
    turns, own = _pack(omega, 1.0 if tilted else 1 / math.tau, d), on_host(weights)
    w = _pack(np.ascontiguousarray(omega.T), 1.0, blocks * WIDTH) if for_points else turns
    cuts = _cuts(n, m, d, most=min(64, max(8, 2**20 // (m * d))))  # each task has its own copy of dw
    grad_points = points.new_empty(n if for_points else 0, d)
    dx, dw = grad_points.numpy(), np.zeros((len(cuts) - 1, blocks if for_frequencies else 0, d, WIDTH))
    sums = np.empty(0, np.float32) if slopes is None else slopes.numpy()
    run_tasks(
        lambda i: _backward(g, x, d, bounds, turns, w, own, cuts[i], cuts[i + 1], dx, dw[i], sums, tilted), len(dw)
    )
    return grad_points, torch.from_numpy(dw.sum(0).transpose(0, 2, 1).reshape(-1, d)[:m].astype(np.float32, order="C"))
