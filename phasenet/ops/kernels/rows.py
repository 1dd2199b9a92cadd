"""Moving a table's values into packed rows of points."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from phasenet.ops.kernels.jit import Array, kernel

__all__ = ["interleave", "place_runs"]

TILE_VALUES = 512


def _loader(kind: Any, swapped: bool) -> Any:
    """Return a function that reads a float from an address, which need not be aligned."""

    @intrinsic
    def load(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            bits = builder.load(builder.inttoptr(args[0], ir.IntType(kind.bitwidth).as_pointer()), align=1)
            return builder.bitcast(builder.bswap(bits) if swapped else bits, context.get_value_type(kind))

        return kind(types.intp), generate

    return load


_double, _single, _swapped_double, _swapped_single = (
    _loader(kind, swapped) for swapped in (False, True) for kind in (types.float64, types.float32)
)


@kernel
def _interleave(columns: Array, limit: float, rows: Array) -> bool:
    """Each column comes as its address, stride and kind, since a tuple of arrays would be compiled for each mix."""
    (n, d), faults = rows.shape, 0
    step = max(16, TILE_VALUES // d)
    tile = np.empty((step, d))  # scattered writes stay in the cache, and the rows are written in order
    values = tile.reshape(-1)
    for first in range(0, n, step):
        count = min(step, n - first)
        for k in range(d):
            stride, kind = columns[k, 1], columns[k, 2]
            start = columns[k, 0] + first * stride
            for i in range(count):
                at = start + i * stride
                if kind > 0:
                    tile[i, k] = _double(at) if kind == 8 else _single(at)
                else:
                    tile[i, k] = _swapped_double(at) if kind == -8 else _swapped_single(at)
        target = rows[first : first + count].reshape(-1)
        for i in range(len(target)):
            target[i] = values[i]
            faults += not abs(values[i]) < limit
    return faults == 0


def interleave(columns: list[Array], limit: float, rows: Array) -> bool:
    """Copy columns of floats into float64 rows, and return whether all are smaller than ``limit``, which NaN is not."""
    assert (
        all(own.shape == (len(rows),) and own.dtype.char in "fd" for own in columns) and len(columns) == rows.shape[1]
    )
    found = np.array(
        [(own.ctypes.data, own.strides[0], own.itemsize * (2 * own.dtype.isnative - 1)) for own in columns], np.intp
    )
    return _interleave(found, limit, rows)


@kernel
def place_runs(points: Array, bags: Array, lengths: Array, free: Array, packed: Array) -> None:
    """Send each run of rows to the next ``free`` rows of its bag."""
    row = 0
    for run in range(len(bags)):
        place = free[bags[run]]
        free[bags[run]] += lengths[run]
        for i in range(lengths[run]):
            for k in range(points.shape[1]):
                packed[place + i, k] = points[row + i, k]
        row += lengths[run]
