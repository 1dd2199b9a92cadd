"""Single passes over points in main memory, where PyTorch would take several and so outlast ``ecf`` itself."""

import numpy as np
import torch
from torch import Tensor

from phasenet.ops.kernels.jit import Array, kernel
from phasenet.ops.tensors import on_host
from phasenet.system.threads import run_ranges

__all__ = ["bag_moments", "scale_bags", "standardise"]

SPAN = 256  # values; a loop over one point's few features would not fill a vector


@kernel
def _standardise(x: Array, centre: Array, gain: Array, absolute: Array, limit: float, out: Array) -> None:
    """``x`` and ``out`` are flat, so the features' constants are laid out again and again along a span."""
    d = len(centre)
    span = d * max(1, SPAN // d)
    centres, gains, signs = np.empty(span), np.empty(span), np.empty(span)
    for i in range(span):
        centres[i], gains[i], signs[i] = centre[i % d], gain[i % d], -1.0 if absolute[i % d] else 1.0
    for first in range(0, len(x), span):
        source, target = x[first : first + span], out[first : first + span]
        for i in range(len(source)):
            value = (max(source[i], signs[i] * source[i]) - centres[i]) * gains[i]
            target[i] = min(max(value, -limit), limit)


def standardise(points: Tensor, centre: Tensor, gain: Tensor, absolute: Tensor, limit: float) -> Tensor:
    """See :meth:`phasenet.nn.scaler.Scaler.standardise`."""
    result = torch.empty(points.shape, dtype=torch.float32)
    x, out, constants = points.contiguous().numpy(), result.numpy(), [own.numpy() for own in (centre, gain, absolute)]
    run_ranges(lambda i, j: _standardise(x[i:j].ravel(), *constants, limit, out[i:j].ravel()), len(x), x.size)
    return result


@kernel
def _scale_bags(x: Array, offsets: Array, factors: Array, low: int, high: int) -> None:
    d = x.shape[1]
    for bag in range(low, high):
        rows, own = x[offsets[bag] : offsets[bag + 1]], factors[bag]
        if d < 8:
            for k in range(d):
                factor = own[k]
                for i in range(len(rows)):
                    rows[i, k] *= factor
        else:
            for i in range(len(rows)):
                for k in range(d):
                    rows[i, k] *= own[k]


def scale_bags(points: Tensor, offsets: Tensor, factors: Tensor) -> Tensor:
    """Multiply each bag's points, in place, by its row of ``(B, d)`` factors."""
    x, bounds, rows = points.numpy(), offsets.numpy(), factors.to(points.dtype).numpy()
    run_ranges(lambda low, high: _scale_bags(x, bounds, rows, low, high), len(rows), x.size)
    return points


@kernel
def _bag_moments(x: Array, offsets: Array, weights: Array | None, low: int, high: int, out: Array) -> None:
    d = x.shape[1]
    means, seconds, thirds, fourths = np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    for bag in range(low, high):
        first, total = offsets[bag], 0.0
        rows = x[first : offsets[bag + 1]]
        means[:], seconds[:], thirds[:], fourths[:] = 0, 0, 0, 0
        for i in range(len(rows)):
            weight = 1.0 if weights is None else weights[first + i]
            total += weight
            for k in range(d):
                means[k] += weight * rows[i, k]
        for k in range(d):
            means[k] /= total
        for i in range(len(rows)):
            weight = 1.0 if weights is None else weights[first + i]
            for k in range(d):
                deviation = rows[i, k] - means[k]
                square = weight * deviation * deviation
                seconds[k] += square
                thirds[k] += square * deviation
                fourths[k] += square * deviation * deviation
        for k in range(d):
            out[0, bag, k], out[1, bag, k] = means[k], seconds[k] / total
            out[2, bag, k], out[3, bag, k] = thirds[k] / total, fourths[k] / total


def bag_moments(points: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor:
    """See :func:`phasenet.ops.moments.bag_moments`."""
    x, bounds, own = points.contiguous().numpy(), offsets.numpy(), on_host(weights)
    out = np.empty((4, len(bounds) - 1, x.shape[1]))
    run_ranges(lambda low, high: _bag_moments(x, bounds, own, low, high, out), len(bounds) - 1, x.size)
    return torch.from_numpy(out)
