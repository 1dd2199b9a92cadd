"""Bags of points, packed end to end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.tensors import BLOCK_VALUES, Integers, all_finite, as_floats, offsets_of, on_host, runs
from phasenet.schema import arrange, column_names

__all__ = ["Bags", "BagsLike", "as_bags", "sample_points"]

BLOCK_BAGS = 4096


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

    def __init__(self, points: Tensor, offsets: Tensor, host_offsets: Integers | None = None) -> None:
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
        bags = list(bags)
        points = _joined(bags)
        if points is None:
            bags = _matrices(bags, names)
            points = torch.cat(bags)
        return cls.from_sizes(points, [bag.shape[0] for bag in bags])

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
    def host_offsets(self) -> Integers:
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
            key = on_host(key)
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

    def detach(self) -> Bags:
        """Return the same bags, outside any autograd graph."""
        return self.with_points(self.points.detach())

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
        means = torch.segment_reduce(self.points.double(), "mean", offsets=self.offsets, unsafe=True)
        return means.to(self.points.dtype)

    def steady_features(self) -> Tensor:
        """Flag, with shape ``(d,)``, the features that are constant within every bag."""
        return (self.points == self.per_point(self.points[self.offsets[:-1]])).all(0)

    def blocks(self, max_bags: int = BLOCK_BAGS, index: Integers | None = None) -> Iterator[Bags]:
        """Yield the bags, or those in ``index``, in order and a few at a time, so that working memory is bounded."""
        sizes = np.diff(self.host_offsets)
        for part in runs(sizes if index is None else sizes[index], max_bags, BLOCK_VALUES // self.num_features):
            yield self[part if index is None else index[part]]

    @classmethod
    def _from_host(cls, points: Tensor, offsets: Integers) -> Bags:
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
    """Accept ``Bags``, a ``(B, n, d)`` array or tensor, or a nested tensor or sequence of ``(n_i, d)`` ones."""
    if isinstance(bags, Bags):
        return bags
    if isinstance(bags, Tensor) and bags.is_nested:
        return Bags.from_list(bags.unbind())
    if isinstance(bags, Tensor) or (isinstance(bags, np.ndarray) and bags.dtype != object):
        return Bags.from_dense(bags)
    if column_names(bags):
        raise InputError(
            "a data frame is one bag: pass a list of them, such as [rows[features] for _, rows in frame.groupby(...)]"
        )
    return Bags.from_list(bags, names)


def sample_points(bags: Bags, index: Integers) -> Tensor:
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


def _joined(bags: list[Any]) -> Tensor | None:
    """Join plain arrays or tensors of one dtype, in one call. ``None`` means that they need a closer look."""
    kinds = set(map(type, bags))
    if kinds in ({np.ndarray}, {Tensor}) and len({bag.dtype for bag in bags}) == 1:
        with suppress(ValueError, RuntimeError):
            return _matrix(torch.cat(bags) if Tensor in kinds else np.concatenate(bags), "points")
    return None


def _matrices(bags: list[Any], names: Sequence[str] | None) -> list[Tensor]:
    """Convert each bag, with a data frame's columns in the right order, or name the one that is at fault."""
    parts: list[Tensor] = []
    wanted = names
    for i, bag in enumerate(bags):
        own = column_names(bag)
        wanted = wanted or own
        # Columns beyond the first frame's could be features that it lacks, so only `names` may leave any out.
        if own and wanted and own != wanted and (names or len(own) == len(wanted)):
            bag = arrange(bag, own, wanted, f"bag {i}")
        part = _matrix(bag, f"bag {i}")
        if parts and part.shape[1] != parts[0].shape[1]:
            raise InputError(f"bag {i} has {part.shape[1]} features, but bag 0 has {parts[0].shape[1]}")
        parts.append(part)
    if not parts:
        raise InputError("there are no bags: at least one is needed")
    return parts


def _integers(values: Tensor | ArrayLike, what: str) -> Integers:
    array = np.asarray(on_host(values))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{what} must be a vector of integers, but got {array.dtype} of shape {array.shape}")
    return array.astype(np.int64)
