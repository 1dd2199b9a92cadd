"""Bags of points, packed end to end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from phasenet.errors import InputError
from phasenet.schema import column_names, find_column

__all__ = ["Bags", "BagsLike", "all_finite", "as_bags", "as_floats", "offsets_of", "runs", "sample_points"]

BLOCK_BAGS = 4096
BLOCK_VALUES = 2**21  # points × features in a block of bags: 16 MB as float64


def as_floats(values: Tensor | ArrayLike, what: str) -> Tensor:
    """Return real numbers as a floating-point tensor, sharing memory where that is possible.

    Integers become float64, which holds them exactly. ``what`` names the values in an error.
    """
    if not isinstance(values, Tensor):
        if np.ma.is_masked(values):
            raise InputError(f"{what} has masked entries: drop or fill them first")
        try:
            array = np.asarray(values)
            if array.dtype.kind not in "biufO":
                raise TypeError(f"its dtype is {array.dtype}")
            # torch takes neither read-only memory, negative strides nor a foreign byte order.
            single = array.dtype.kind == "f" and array.itemsize <= 4
            values = torch.from_numpy(np.require(array, np.float32 if single else np.float64, ["C", "W"]))
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must be a rectangular array of real numbers: {error}") from None
    if values.is_complex():
        raise InputError(f"{what} must be real, but its dtype is {values.dtype}")
    return values if values.is_floating_point() else values.double()


def all_finite(values: Tensor) -> bool:
    """Return whether no value is NaN or infinite; true where values cannot be read, as while a graph is traced."""
    if torch.compiler.is_compiling() or (values.is_cuda and torch.cuda.is_current_stream_capturing()):
        return True
    # One pass and no temporary: a sum is finite only if its terms are. It can also overflow, hence the second look.
    values = values.detach()
    return bool(values.sum().isfinite()) or bool(values.isfinite().all())


class Bags:
    """B non-empty bags of d-dimensional points, stored without padding.

    Build one with :meth:`from_list`, :meth:`from_dense`, :meth:`from_index` or :meth:`from_sizes`, which check
    their input. The constructor trusts its arguments.

    Attributes:
        points: Every bag's points, one bag after another, shape ``(N, d)``.
        offsets: Bag b is ``points[offsets[b]:offsets[b + 1]]``. Shape ``(B + 1,)``, on the points' device.

    Example:
        >>> bags = Bags.from_list([torch.zeros(3, 2), torch.ones(5, 2)])
        >>> len(bags), bags.sizes.tolist(), bags[1].shape
        (2, [3, 5], torch.Size([5, 2]))
    """

    def __init__(self, points: Tensor, offsets: Tensor, host_offsets: NDArray[np.int64] | None = None) -> None:
        self.points = points
        self.offsets = offsets
        self._host_offsets = host_offsets

    @classmethod
    def from_sizes(cls, points: Tensor | ArrayLike, sizes: Tensor | ArrayLike) -> Bags:
        """Cut ``(N, d)`` points into consecutive bags of the given sizes."""
        points = _matrix(points, "points")
        counts = _integers(sizes, "sizes")
        if len(counts) == 0:
            raise InputError("there are no bags: at least one is needed")
        if counts.min() < 1:
            raise InputError(f"bag {np.argmax(counts < 1)} is empty: every bag needs at least one point")
        if counts.sum() != len(points):
            raise InputError(f"sizes add up to {counts.sum()}, but there are {len(points)} points")
        return cls._from_host(points, offsets_of(counts))._checked()

    @classmethod
    def from_list(cls, bags: Iterable[Any], names: Sequence[str] | None = None) -> Bags:
        """Pack arrays, tensors or data frames, each ``(n_i, d)``. Frames are matched by ``names``, or to the first."""
        parts, wanted = [], names
        for i, bag in enumerate(bags):
            own = column_names(bag)
            wanted = wanted or own
            part = _matrix(bag, f"bag {i}")
            if own and wanted and own != wanted and len(own) == len(wanted):
                part = part[:, [find_column(name, own, f"bag {i}") for name in wanted]]
            parts.append(part)
        if not parts:
            raise InputError("there are no bags: at least one is needed")
        width = parts[0].shape[1]
        for i, part in enumerate(parts):
            if part.shape[1] != width:
                raise InputError(f"bag {i} has {part.shape[1]} features, but bag 0 has {width}")
        return cls.from_sizes(torch.cat(parts), [part.shape[0] for part in parts])

    @classmethod
    def from_dense(cls, x: Tensor | ArrayLike, mask: Tensor | ArrayLike | None = None) -> Bags:
        """Pack a ``(B, n, d)`` array. A ``(B, n)`` mask is true at real points; padding may hold anything."""
        x = as_floats(x, "x")
        if x.ndim != 3:
            raise InputError(f"dense bags must have shape (bags, points, features), but got {tuple(x.shape)}")
        if x.numel() == 0:
            raise InputError(f"dense bags of shape {tuple(x.shape)} are empty: each axis needs at least one entry")
        if mask is None:
            return cls(x.flatten(0, 1), torch.arange(x.shape[0] + 1, device=x.device) * x.shape[1])._checked()
        mask = torch.as_tensor(mask, device=x.device)
        if mask.shape != x.shape[:2]:
            raise InputError(f"mask must have shape {tuple(x.shape[:2])}, but got {tuple(mask.shape)}")
        if ((mask != 0) & (mask != 1)).any():
            raise InputError("mask must hold only true and false, or 1 and 0")
        return cls.from_sizes(x[mask.bool()], mask.bool().sum(1))

    @classmethod
    def from_index(cls, points: Tensor | ArrayLike, index: Tensor | ArrayLike) -> Bags:
        """Group ``(N, d)`` points by a bag number from 0 to B − 1 for each row. A bag's rows keep their order."""
        points = _matrix(points, "points")
        numbers = _integers(index, "index")
        if len(numbers) != len(points):
            raise InputError(f"index has {len(numbers)} entries, but there are {len(points)} points")
        if numbers.min() < 0 or numbers.max() >= len(numbers):
            raise InputError(
                f"index runs from {numbers.min()} to {numbers.max()}, but must number the bags 0, 1, 2, … and leave "
                "none empty: np.unique(index, return_inverse=True)[1] does that"
            )
        if (numbers[1:] < numbers[:-1]).any():
            points = points[torch.from_numpy(numbers).to(points.device).argsort(stable=True)]
        return cls.from_sizes(points, np.bincount(numbers))

    @property
    def host_offsets(self) -> NDArray[np.int64]:
        """:attr:`offsets` in main memory, so that selecting bags never waits for a GPU."""
        if self._host_offsets is None:
            self._host_offsets = self.offsets.cpu().numpy()
        return self._host_offsets

    @property
    def sizes(self) -> Tensor:
        """The number of points in each bag, shape ``(B,)``."""
        return self.offsets.diff()

    @property
    def num_features(self) -> int:
        """The points' dimension d."""
        return self.points.shape[1]

    @property
    def device(self) -> torch.device:
        """Where the points are."""
        return self.points.device

    def __len__(self) -> int:
        return self.offsets.shape[0] - 1

    def __iter__(self) -> Iterator[Tensor]:
        return (self.points[start:stop] for start, stop in pairwise(self.host_offsets.tolist()))

    def __repr__(self) -> str:
        return f"Bags({len(self)} bags, {len(self.points)} points, {self.num_features} features, {self.device})"

    @overload
    def __getitem__(self, key: int) -> Tensor: ...

    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any] | Tensor) -> Bags: ...

    def __getitem__(self, key: Any) -> Tensor | Bags:
        """Return one bag's points for an integer, and ``Bags`` for a slice, an index array or a mask."""
        bounds = self.host_offsets
        if isinstance(key, slice):
            first, last, step = key.indices(len(self))
            if step == 1 and first < last:
                start = int(bounds[first])
                offsets = self.offsets[first : last + 1] - start
                return Bags(self.points[start : bounds[last]], offsets, bounds[first : last + 1] - start)
        elif isinstance(key, Tensor):
            key = key.cpu().numpy()
        starts, stops = bounds[:-1][key], bounds[1:][key]
        if starts.ndim == 0:
            return self.points[starts:stops]
        if len(starts) == 0:
            raise InputError("the selection holds no bags: at least one is needed")
        new = offsets_of(stops - starts)
        offsets, shifts = (torch.from_numpy(array).to(self.device) for array in (new, starts - new[:-1]))
        rows = shifts.repeat_interleave(offsets.diff(), output_size=int(new[-1]))
        rows += torch.arange(len(rows), device=self.device)
        return Bags(self.points.index_select(0, rows), offsets, new)

    def to(self, *args: Any, **kwargs: Any) -> Bags:
        """Move the bags or change the points' dtype; takes the arguments of :meth:`torch.Tensor.to`."""
        points = self.points.to(*args, **kwargs)
        return self if points is self.points else Bags(points, self.offsets.to(points.device), self._host_offsets)

    def with_points(self, points: Tensor) -> Bags:
        """Return the same bags with each point replaced, for instance by a learned embedding of it."""
        if points.ndim != 2 or points.shape[0] != self.points.shape[0]:
            raise InputError(f"points must have shape ({len(self.points)}, features), but got {tuple(points.shape)}")
        return Bags(points, self.offsets, self._host_offsets)

    def per_point(self, values: Tensor) -> Tensor:
        """Repeat each bag's row of ``(B, ...)`` values for each of its points, giving ``(N, ...)``."""
        return values.repeat_interleave(self.sizes, dim=0, output_size=self.points.shape[0])

    def means(self) -> Tensor:
        """Return each bag's mean point, shape ``(B, d)``, added up in float64."""
        return torch.segment_reduce(self.points.double(), "mean", offsets=self.offsets, unsafe=True).to(
            self.points.dtype
        )

    def blocks(self, max_bags: int = BLOCK_BAGS, index: NDArray[np.int64] | None = None) -> Iterator[Bags]:
        """Yield the bags, or those in ``index``, in order and a few at a time, so that working memory is bounded."""
        sizes = np.diff(self.host_offsets)
        for part in runs(sizes if index is None else sizes[index], max_bags, BLOCK_VALUES // self.num_features):
            yield self[part if index is None else index[part]]

    @classmethod
    def _from_host(cls, points: Tensor, offsets: NDArray[np.int64]) -> Bags:
        return cls(points, torch.from_numpy(offsets).to(points.device), offsets)

    def _checked(self) -> Bags:
        if not all_finite(self.points):
            row, column = (~self.points.isfinite()).nonzero()[0].tolist()
            bag = np.searchsorted(self.host_offsets, row, side="right") - 1
            raise InputError(
                f"bag {bag} has a non-finite value ({self.points[row, column].item()}) at point "
                f"{row - self.host_offsets[bag]}, feature {column}: drop or fill it first"
            )
        return self


BagsLike = Bags | Tensor | NDArray[Any] | Sequence[Any]


def as_bags(bags: BagsLike, names: Sequence[str] | None = None) -> Bags:
    """Accept ``Bags``, a ``(B, n, d)`` array or tensor, or a sequence of ``(n_i, d)`` ones."""
    if isinstance(bags, Bags):
        return bags
    if isinstance(bags, Tensor) or (isinstance(bags, np.ndarray) and bags.dtype != object):
        return Bags.from_dense(bags)
    if column_names(bags):
        raise InputError(
            "a data frame is one bag: pass a list of them, such as [rows for _, rows in frame.groupby(...)]"
        )
    return Bags.from_list(bags, names)


def runs(sizes: NDArray[np.int64], max_count: int, max_total: int) -> Iterator[slice]:
    """Cut items into consecutive runs within both limits. An item above ``max_total`` is a run of its own."""
    bounds, first = offsets_of(sizes), 0
    while first < len(sizes):
        fitting = int(bounds.searchsorted(bounds[first] + max_total, "right")) - 1
        last = max(first + 1, min(first + max_count, fitting))
        yield slice(first, last)
        first = last


def sample_points(bags: Bags, index: NDArray[np.int64]) -> Tensor:
    """Return the points of some bags or, if there are many, a uniform sample of them; always the same one."""
    stops = bags.host_offsets[index + 1]
    ends = (stops - bags.host_offsets[index]).cumsum()
    count = min(16_384, BLOCK_VALUES // bags.num_features)
    rows = (
        np.arange(ends[-1]) if ends[-1] <= count else np.sort(np.random.default_rng(0).integers(ends[-1], size=count))
    )
    rows += np.repeat(stops - ends, np.diff(rows.searchsorted(ends), prepend=0))
    return bags.points[torch.from_numpy(rows).to(bags.device)]


def _matrix(values: Tensor | ArrayLike, what: str) -> Tensor:
    tensor = as_floats(values, what)
    if tensor.numel() == 0:
        raise InputError(f"{what} is empty (shape {tuple(tensor.shape)}): at least one point and feature is needed")
    if tensor.ndim != 2:
        hint = "; for a single feature use reshape(-1, 1)" if tensor.ndim == 1 else ""
        raise InputError(f"{what} must have shape (points, features), but got {tuple(tensor.shape)}{hint}")
    return tensor


def _integers(values: Tensor | ArrayLike, what: str) -> NDArray[np.int64]:
    array = np.asarray(values.cpu() if isinstance(values, Tensor) else values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{what} must be a vector of integers, but got {array.dtype} of shape {array.shape}")
    return array.astype(np.int64)


def offsets_of(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return where each of some consecutive runs starts, and then where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), sizes.cumsum()])
