"""Plain arrays: taking them in as tensors, and cutting them into blocks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.autograd import forward_ad

from phasenet.errors import InputError, NotANumber

__all__ = [
    "BLOCK_VALUES",
    "LARGEST",
    "Floats",
    "Integers",
    "all_finite",
    "as_array",
    "as_floats",
    "exporting",
    "interpolated",
    "is_plain",
    "kernels_wanted",
    "offsets_of",
    "on_host",
    "refuse_masked",
    "runs",
    "without_kernels",
]

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

LARGEST = 1e30  # of a value in a table; fill values such as netCDF's 9.97e36 lie beyond it
BLOCK_VALUES = 2**21  # rows × columns that are worked on at once: 16 MB as float64

_wanted = ContextVar("kernels_wanted", default=True)
kernels_wanted = _wanted.get


def as_floats(values: Tensor | ArrayLike, what: str) -> Tensor:
    """Return real numbers as a floating-point tensor, sharing memory where that is possible.

    Integers become float64, which holds them exactly, and masked entries NaN. ``what`` names them in an error.
    """
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values := as_array(on_host(values)))
            if array.dtype.kind not in "biufO":
                raise TypeError(f"its dtype is {array.dtype}")
            if np.ma.is_masked(values):
                array = np.where(np.ma.getmaskarray(np.ma.asarray(values)), np.nan, array)
            # torch takes neither read-only memory, negative strides nor a foreign byte order.
            single = array.dtype.kind == "f" and array.itemsize <= 4
            values = torch.from_numpy(np.require(array, np.float32 if single else np.float64, ["C", "W"]))
        except (TypeError, ValueError) as error:
            raise NotANumber(f"{what} must be a rectangular array of real numbers: {error}") from None
    values = values if values.layout == torch.strided or values.is_nested else values.to_dense()
    if values.is_complex():
        raise InputError(f"{what} must be real, but its dtype is {values.dtype}")
    return values if values.is_floating_point() else values.double()


def as_array(values: Any) -> Any:
    """Return as an array what NumPy would not convert by itself: a sparse matrix, an ``AnnData``, or records."""
    values = values.X if hasattr(type(values), "var_names") else values
    values = values.as_array() if hasattr(type(values), "colnames") else values
    if getattr(getattr(values, "dtype", None), "names", None):
        return np.ma.column_stack([values[name] for name in values.dtype.names])
    return values.toarray() if hasattr(values, "toarray") else values


def refuse_masked(values: Any, what: str) -> None:
    """Raise an error at masked entries, where none may be missing."""
    if np.ma.is_masked(values):
        raise InputError(f"{what} has masked values: leave those out")


def on_host(values: Any) -> Any:
    """Return a tensor, or a list of them, from any device as NumPy's values. Anything else stays as it is."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        return [on_host(item) for item in values]
    return values.numpy(force=True) if isinstance(values, Tensor) else values


@contextmanager
def without_kernels() -> Iterator[None]:
    """Use plain PyTorch, for a job that it finishes in less time than the compiled kernels take to load."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)


def exporting() -> bool:
    """Return whether a graph is being recorded for use elsewhere, so that only PyTorch's own operators will do."""
    return torch.compiler.is_exporting() or torch.jit.is_tracing()


def is_plain(points: Tensor) -> bool:
    """Return whether the points are mere numbers in main memory, whose use no gradient or graph has to record."""
    if torch.compiler.is_compiling() or exporting() or points.requires_grad or not points.is_cpu:
        return False
    return (
        kernels_wanted()
        and points.dtype in (torch.float32, torch.float64)
        and forward_ad.unpack_dual(points).tangent is None
    )


def interpolated(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Return, at ``(B,)`` places, the broken line through ``(K, ...)`` values at rising knots. Its ends are level."""
    return values[0] + ((x[:, None] - knots[:-1]) / knots.diff()).clamp(0, 1) @ values.diff(dim=0)


def all_finite(values: Tensor) -> bool:
    """Return whether no value is NaN or infinite; true where values cannot be read, as while a graph is traced."""
    if torch.compiler.is_compiling() or exporting() or (values.is_cuda and torch.cuda.is_current_stream_capturing()):
        return True
    # One pass and no temporary: a sum is finite only if its terms are. It can also overflow, hence the second look.
    values = values.detach()
    return math.isfinite(values.sum().item()) or bool(values.isfinite().all())


def offsets_of(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return where each of some consecutive runs starts, and then where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), sizes.cumsum()])


def runs(sizes: NDArray[np.int64], max_count: int, max_total: int) -> Iterator[slice]:
    """Cut items into consecutive runs within both limits. An item above ``max_total`` is a run of its own."""
    bounds, first = offsets_of(sizes), 0
    while first < len(sizes):
        fitting = int(bounds.searchsorted(bounds[first] + max_total, "right")) - 1
        last = max(first + 1, min(first + max_count, fitting))
        yield slice(first, last)
        first = last
