"""Both kinds of mean in float32 on an NVIDIA GPU, compiled by Triton.

Angles live in registers, a tile of frequencies by points at a time. Nothing here waits for the device, so the calls
can be captured in a CUDA graph.
"""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from phasenet.ops.kernels.chunks import chunk_length

__all__ = ["backward", "forward"]

# Triton's interpreter, which checks these kernels without a GPU, cannot run assembly.
HARDWARE = tl.constexpr(not triton.knobs.runtime.interpret)
PROGRAMS = 8192  # enough to fill a large GPU several times over


@triton.jit
def _cos(angle: tl.tensor) -> tl.tensor:
    if HARDWARE:
        return tl.inline_asm_elementwise("cos.approx.ftz.f32 $0, $1;", "=r,r", [angle], tl.float32, True, 1)
    else:
        return tl.cos(angle)


@triton.jit
def _sin(angle: tl.tensor) -> tl.tensor:
    if HARDWARE:
        return tl.inline_asm_elementwise("sin.approx.ftz.f32 $0, $1;", "=r,r", [angle], tl.float32, True, 1)
    else:
        return tl.sin(angle)


@triton.jit
def _slope(shifted: tl.tensor, TILTED: tl.constexpr) -> tl.tensor:
    if TILTED:
        return tl.exp(tl.minimum(shifted, 0.0))
    else:
        return _sin(shifted)


@triton.jit
def _weights(weights: tl.tensor, rows: tl.tensor, present: tl.tensor) -> tl.tensor:
    """Return a row of the points' weights, with zeros beyond the end. Without any, the kernel is built apart."""
    if weights is None:
        return present.to(tl.float32)[None, :]
    else:
        return tl.load(weights + rows, present, 0.0)[None, :]


@triton.jit
def _bag_of(offsets: tl.tensor, bags: tl.tensor, row: tl.tensor) -> tl.tensor:
    """Return the bag that holds a row, by bisection."""
    low = row * 0
    high = low + bags
    while high - low > 1:
        middle = (low + high) // 2
        before = tl.load(offsets + middle) <= row
        low = tl.where(before, middle, low)
        high = tl.where(before, high, middle)
    return low


@triton.jit
def _tile(matrix: tl.tensor, rows: tl.tensor, count: tl.tensor, columns: tl.tensor, D: tl.constexpr) -> tl.tensor:
    """Load part of a (count, D) matrix, with zeros beyond its edges."""
    return tl.load(matrix + rows[:, None] * D + columns[None, :], (rows[:, None] < count) & (columns[None, :] < D), 0.0)


@triton.jit
def _columns(matrix: tl.tensor, rows: tl.tensor, count: tl.tensor, D: tl.constexpr, BD: tl.constexpr) -> tl.tuple:
    """Load rows of a (count, D) matrix as a tuple of vectors, one a column, or for BD > 1 as its first tile."""
    if BD == 1:
        columns = ()
        for k in tl.static_range(D):
            columns = columns + (tl.load(matrix + rows * D + k, rows < count, 0.0),)
        return columns
    else:
        return (_tile(matrix, rows, count, tl.arange(0, BD), D),)


@triton.jit
def _angles(
    ws: tl.tuple, xs: tl.tuple, w: tl.tensor, j: tl.tensor, m: tl.tensor, x: tl.tensor, i: tl.tensor, n: tl.tensor,
    D: tl.constexpr, BD: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return ω_j · x_i, given ``_columns`` of both. Plain tf32 is too coarse for an angle."""
    if BD == 1:
        angles = ws[0][:, None] * xs[0][None, :]
        for k in tl.static_range(1, D):
            angles += ws[k][:, None] * xs[k][None, :]
    else:
        angles = tl.dot(ws[0], tl.trans(xs[0]), input_precision="tf32x3")
        if D > BD:
            for first in range(BD, D, BD):
                k = first + tl.arange(0, BD)
                angles += tl.dot(_tile(w, j, m, k, D), tl.trans(_tile(x, i, n, k, D)), input_precision="tf32x3")
    return angles


@triton.jit
def _later_chunk(offsets: tl.tensor, bags: tl.tensor, slot: tl.tensor, chunk: tl.tensor) -> tl.tuple:
    """Return the bag and the first row of the chunk that may own a spare slot: see :mod:`.chunks`."""
    bag = _bag_of(offsets, bags, slot * chunk)
    return bag, slot * chunk + tl.load(offsets + bag) % chunk


@triton.jit(do_not_specialize=["bags", "chunk", "slots"])
def _forward(
    x: tl.tensor, offsets: tl.tensor, w: tl.tensor, weights: tl.tensor, out: tl.tensor, spare: tl.tensor,
    bags: tl.int64, m: tl.int32, chunk: tl.int64, slots: tl.int64,
    D: tl.constexpr, BD: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, TILTED: tl.constexpr,
) -> None:  # fmt: skip
    """A program takes BM frequencies and one chunk: a spare slot's or, after those, a bag's first."""
    blocks = tl.cdiv(m, BM)
    task = (tl.program_id(0) // blocks).to(tl.int64)
    j = tl.program_id(0) % blocks * BM + tl.arange(0, BM)
    if task < slots:
        bag, start = _later_chunk(offsets, bags, task, chunk)
        target = spare + task * m * 2
    else:
        bag = task - slots
        start = tl.load(offsets + bag)
        target = out + bag * m * 2
    begin, end = tl.load(offsets + bag), tl.load(offsets + bag + 1)
    rows = tl.where((task < slots) & (start == begin), 0, tl.minimum(chunk, end - start)).to(tl.int32)
    if rows > 0:
        x += start * D
        ws = _columns(w, j, m, D, BD)
        left = tl.full((BM, BN), -3e38 if TILTED else 0.0, tl.float32)
        right = tl.zeros((BM, BN), tl.float32)
        for first in range(0, rows, BN):
            i = first + tl.arange(0, BN)
            angles = _angles(ws, _columns(x, i, rows, D, BD), w, j, m, x, i, rows, D, BD)
            own = _weights(weights, start + i, i < rows)
            if TILTED:  # each lane has its own peak, and one exponential serves whichever side is the lower
                angles = tl.where(own > 0, angles, -float("inf"))
                lower = tl.exp(-tl.abs(angles - left))
                right = tl.where(angles > left, right * lower + own, right + lower * own)
                left = tl.maximum(left, angles)
            else:
                left += _cos(angles) * own
                right += _sin(angles) * own
        size = (end - begin).to(tl.float32)
        if TILTED:
            peak = tl.max(left, 1)
            means = tl.join(peak, tl.sum(right * tl.exp(left - peak[:, None]), 1) / size)
        else:
            means = tl.join(tl.sum(left, 1), tl.sum(right, 1)) / size
        tl.store(target + j[:, None] * 2 + tl.arange(0, 2)[None, :], means, j[:, None] < m)


@triton.jit
def _slots(
    spare: tl.tensor, slot: tl.tensor, first: tl.tensor, count: tl.tensor, j: tl.tensor, width: tl.tensor,
    other: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Load columns j of 32 of a bag's ``count`` slots."""
    i = first + tl.arange(0, 32)[:, None]
    return tl.load(spare + (slot + i) * width + j[None, :], (i < count) & (j[None, :] < width), other)


@triton.jit(do_not_specialize=["bags", "chunk"])
def _add_later_chunks(
    offsets: tl.tensor, out: tl.tensor, spare: tl.tensor, bags: tl.int64, width: tl.int32, chunk: tl.int64,
    BLOCK: tl.constexpr, TILTED: tl.constexpr,
) -> None:  # fmt: skip
    """The program whose slot holds a bag's second chunk adds up that bag."""
    blocks = tl.cdiv(width, BLOCK)
    slot = (tl.program_id(0) // blocks).to(tl.int64)
    j = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    bag, start = _later_chunk(offsets, bags, slot, chunk)
    end = tl.load(offsets + bag + 1)
    if (start == tl.load(offsets + bag) + chunk) & (start < end):
        count = tl.cdiv(end - start, chunk).to(tl.int32)
        target = out + bag * width + j
        own = tl.load(target, j < width, 0.0)
        if TILTED:  # both members of a pair find its peak
            before = tl.load(target - j % 2, j < width, 0.0)
            peak = before
            for first in range(0, count, 32):
                peak = tl.maximum(peak, tl.max(_slots(spare, slot, first, count, j - j % 2, width, -3e38), 0))
            own *= tl.exp(before - peak)
        total = tl.zeros((32, BLOCK), tl.float64)
        for first in range(0, count, 32):
            later = _slots(spare, slot, first, count, j, width, 0.0)
            if TILTED:
                later *= tl.exp(_slots(spare, slot, first, count, j - j % 2, width, -3e38) - peak[None, :])
            total += later
        whole = (own + tl.sum(total, 0)).to(tl.float32)
        if TILTED:
            whole = tl.where(j % 2 == 0, peak, whole)
            tl.debug_barrier()  # another warp may still have to read the peak that is overwritten here
        tl.store(target, whole, j < width)


@triton.jit(do_not_specialize=["bags", "n", "share"])
def _frequency_gradient(
    x: tl.tensor, offsets: tl.tensor, w: tl.tensor, amplitude: tl.tensor, phase: tl.tensor, weights: tl.tensor,
    out: tl.tensor, bags: tl.int64, m: tl.int32, n: tl.int64, share: tl.int64,
    D: tl.constexpr, BD: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, TILTED: tl.constexpr,
) -> None:  # fmt: skip
    """A program takes BM frequencies, ``share`` rows whatever their bags, and BD columns (all of them for BD = 1)."""
    blocks = tl.cdiv(m, BM)
    lane = (tl.program_id(0) // blocks).to(tl.int64)
    j = tl.program_id(0) % blocks * BM + tl.arange(0, BM)
    k = tl.program_id(1) * BD + tl.arange(0, BD)
    start = lane * share
    stop = tl.minimum(start + share, n)
    bag = _bag_of(offsets, bags, start)
    ws = _columns(w, j, m, D, BD)
    if BD == 1:
        sums = ()
        for _ in tl.static_range(D):
            sums = sums + (tl.zeros((BM, BN), tl.float32),)
    else:
        sums = (tl.zeros((BM, BD), tl.float32),)
    while start < stop:
        end = tl.load(offsets + bag + 1)
        weight = tl.load(amplitude + bag * m + j, j < m, 0.0) / (tl.load(offsets + bag) - end).to(tl.float32)
        shift = tl.load(phase + bag * m + j, j < m, 0.0)
        rows = (tl.minimum(end, stop) - start).to(tl.int32)
        here = x + start * D
        for first in range(0, rows, BN):
            i = first + tl.arange(0, BN)
            xs = _columns(here, i, rows, D, BD)
            slopes = weight[:, None] * _slope(_angles(ws, xs, w, j, m, here, i, rows, D, BD) - shift[:, None], TILTED)
            if weights is not None:
                slopes *= _weights(weights, start + i, i < rows)
            if BD == 1:
                updated = ()
                for column in tl.static_range(D):
                    updated = updated + (sums[column] + slopes * xs[column][None, :],)
                sums = updated
            elif D <= BD:
                sums = (sums[0] + tl.dot(slopes, xs[0], input_precision="tf32x3"),)
            else:
                sums = (sums[0] + tl.dot(slopes, _tile(here, i, rows, k, D), input_precision="tf32x3"),)
        start = end
        bag += 1
    out += lane * m * D
    if BD == 1:
        for column in tl.static_range(D):
            tl.store(out + j * D + column, tl.sum(sums[column], 1), j < m)
    else:
        tl.store(out + j[:, None] * D + k[None, :], sums[0], (j[:, None] < m) & (k[None, :] < D))


@triton.jit(do_not_specialize=["bags", "n"])
def _point_gradient(
    x: tl.tensor, offsets: tl.tensor, w: tl.tensor, amplitude: tl.tensor, phase: tl.tensor, out: tl.tensor,
    bags: tl.int64, m: tl.int32, n: tl.int64, D: tl.constexpr, BD: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
    TILTED: tl.constexpr,
) -> None:  # fmt: skip
    """A program takes BN points and BD columns, and goes through all the frequencies."""
    i = tl.program_id(0).to(tl.int64) * BN + tl.arange(0, BN)
    k = tl.program_id(1) * BD + tl.arange(0, BD)
    bag = i * 0
    step = bags
    while step > 1:  # each point's bag, by bisection
        half = step // 2
        bag = tl.where(tl.load(offsets + bag + half) <= i, bag + half, bag)
        step -= half
    xs = _columns(x, i, n, D, BD)
    total = tl.zeros((BN, BD), tl.float32)
    for first in range(0, m, BM):
        j = first + tl.arange(0, BM)
        at = bag[:, None] * m + j[None, :]
        angles = _angles(xs, _columns(w, j, m, D, BD), x, i, n, w, j, m, D, BD)
        shift = tl.load(phase + at, j[None, :] < m, 0.0)
        slopes = tl.load(amplitude + at, j[None, :] < m, 0.0) * _slope(angles - shift, TILTED)
        total += tl.dot(slopes, _tile(w, j, m, k, D), input_precision="tf32x3")
    total /= (tl.load(offsets + bag) - tl.load(offsets + bag + 1)).to(tl.float32)[:, None]
    tl.store(out + i[:, None] * D + k[None, :], total, (i[:, None] < n) & (k[None, :] < D))


# For each BD: BM, BN, warps and stages. These were about the fastest of 181 settings on an H100.
_TILES = {
    "forward": {1: (128, 1, 1, 3), 16: (64, 16, 2, 3), 32: (64, 16, 2, 3), 64: (64, 64, 4, 1)},
    "frequencies": {1: (128, 1, 1, 3), 16: (128, 32, 4, 1), 32: (64, 64, 4, 1), 64: (128, 32, 4, 1)},
}


@cache
def tiles(kernel: str, d: int) -> dict[str, Any]:
    """Return a kernel's tile sizes. BD = 1 means plain multiplies instead of tensor cores."""
    columns = 1 if d <= 8 and kernel != "points" else min(64, max(16, triton.next_power_of_2(d)))
    frequencies, points, warps, stages = (32, 64, 4, 3) if kernel == "points" else _TILES[kernel][columns]
    if d > columns:  # two tiles of columns are then in shared memory at once, of which a T4 has 64 KB
        frequencies = min(frequencies, 64)
    tile = {"D": d, "BD": columns, "BM": frequencies, "BN": points}
    return tile | {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True}


def forward(points: Tensor, offsets: Tensor, frequencies: Tensor, weights: Tensor | None, tilted: bool) -> Tensor:
    """See :class:`phasenet.ops.kernels.Backend`."""
    (n, d), m, bags = points.shape, frequencies.shape[0], offsets.shape[0] - 1
    chunk, tile = chunk_length(n), tiles("forward", d)
    slots = -(-n // chunk) if n - bags >= chunk else 0
    out, spare = points.new_empty(bags, m, 2), points.new_empty(slots, m, 2)
    with torch.cuda.device(points.get_device()):
        grid = ((slots + bags) * -(-m // tile["BM"]),)
        _forward[grid](points, offsets, frequencies, weights, out, spare, bags, m, chunk, slots, TILTED=tilted, **tile)
        if slots:
            _add_later_chunks[(slots * -(-m // 32),)](offsets, out, spare, bags, 2 * m, chunk, BLOCK=64, TILTED=tilted)
    return out


def backward(
    grad: Tensor,
    points: Tensor,
    offsets: Tensor,
    frequencies: Tensor,
    weights: Tensor | None,
    for_points: bool,
    for_frequencies: bool,
    tilted: bool,
) -> tuple[Tensor, Tensor]:
    """See :class:`phasenet.ops.kernels.Backend`."""
    (n, d), m, bags = points.shape, frequencies.shape[0], offsets.shape[0] - 1
    # g_im cos θ − g_re sin θ = −|g| sin(θ − arg g): one transcendental for each point and frequency, not two.
    left, right = grad.unbind(-1)
    slopes = (-right, left.contiguous()) if tilted else (torch.hypot(left, right), torch.atan2(right, left))
    inputs = points, offsets, frequencies, *slopes
    grad_points, grad_frequencies = points.new_empty(n if for_points else 0, d), points.new_empty(0, d)
    with torch.cuda.device(points.get_device()):
        if for_points:
            tile = tiles("points", d)
            _point_gradient[-(-n // tile["BN"]), -(-d // tile["BD"])](
                *inputs, grad_points, bags, m, n, TILTED=tilted, **tile
            )
            if weights is not None:
                grad_points *= weights[:, None]
        if for_frequencies:
            tile = tiles("frequencies", d)
            blocks, spans = -(-m // tile["BM"]), 1 if tile["BD"] == 1 else -(-d // tile["BD"])
            share = -(-n * blocks * spans // (PROGRAMS * 128)) * 128
            parts = points.new_empty(-(-n // share), m, d)
            _frequency_gradient[len(parts) * blocks, spans](
                *inputs, weights, parts, bags, m, n, share, TILTED=tilted, **tile
            )
            grad_frequencies = parts.sum(0)
    return grad_points, grad_frequencies
