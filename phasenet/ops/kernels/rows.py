"""Moving a table's values into packed rows of points."""

from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from phasenet.ops.kernels.jit import Array, kernel

__all__ = ["interleave", "place_runs"]

TILE_VALUES = 512


@intrinsic
def _pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float64)(types.uintp), generate


@kernel
def _interleave(addresses: Array, limit: float, rows: Array) -> bool:
    """The columns come as addresses, since a tuple of arrays would be compiled anew for each number of them."""
    (n, d), faults = rows.shape, 0
    step = max(32, TILE_VALUES // d)
    tile = np.empty((step, d))  # scattered writes stay in the cache, and the rows are written in order
    values = tile.reshape(-1)
    for first in range(0, n, step):
        for k in range(d):
            column = carray(_pointer(addresses[k]), n)[first : first + step]
            for i in range(len(column)):
                tile[i, k] = column[i]
        target = rows[first : first + step].reshape(-1)
        for i in range(len(target)):
            target[i] = values[i]
            faults += not abs(values[i]) < limit
    return faults == 0


def interleave(columns: list[Array], limit: float, rows: Array) -> bool:
    """Copy columns into float64 rows, and return whether every value is smaller than ``limit``, which NaN is not."""
    columns = [np.ascontiguousarray(column, np.float64) for column in columns]
    assert all(column.shape == (len(rows),) for column in columns) and len(columns) == rows.shape[1]
    return not columns or _interleave(np.array([column.ctypes.data for column in columns], np.uintp), limit, rows)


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
