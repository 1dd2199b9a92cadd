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
from phasenet.ops.tensors import (
    BLOCK_VALUES,
    Integers,
    all_finite,
    as_floats,
    exporting,
    offsets_of,
    on_host,
    refuse_masked,
    runs,
)
from phasenet.schema import arrange, column_names

__all__ = ["Bags", "BagsLike", "as_bags", "sample_points"]

BLOCK_BAGS = 4096

Values = Tensor | ArrayLike


class Bags:
    """B non-empty bags of d-dimensional points, stored without padding.

    Build one with :meth:`from_list`, :meth:`from_dense`, :meth:`from_index` or :meth:`from_sizes`, which check
    their input. They take ``weights`` in the points' own layout, and with ``gaps=True`` let NaN stand for a missing
    value, which only whole models can take. The constructor trusts its arguments.

    Attributes:
        points: Every bag's points, one bag after another, shape ``(N, d)``.
        offsets: Bag b is ``points[offsets[b]:offsets[b + 1]]``. Shape ``(B + 1,)``, on the points' device.
        weights: If there are any, each point's, shape ``(N,)``. 2 counts as a repeated point, and 0 as an absent one.
        covariates: What an encoder found of each bag as a whole, shape ``(B, c)``, if anything.

    Example:
        >>> bags = Bags.from_list([torch.zeros(3, 2), torch.ones(5, 2)])
        >>> len(bags), bags.sizes.tolist(), bags[1].shape
        (2, [3, 5], torch.Size([5, 2]))
    """

    def __init__(
        self,
        points: Tensor,
        offsets: Tensor,
        host_offsets: Integers | None = None,
        weights: Tensor | None = None,
        covariates: Tensor | None = None,
    ) -> None:
        self.points, self.offsets, self.weights, self.covariates = points, offsets, weights, covariates
        self._host_offsets = host_offsets

    @classmethod
    def from_sizes(cls, points: Values, sizes: Values, weights: Values | None = None, *, gaps: bool = False) -> Bags:
        """Cut ``(N, d)`` points into consecutive bags of the given sizes."""
        points = _matrix(points, "points")
        if exporting() and isinstance(sizes, Tensor):
            return cls(points, torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])).with_weights(weights)
        counts = _integers(sizes, "sizes")
        if len(counts) == 0:
            raise InputError("there are no bags: at least one is needed")
        if counts.min() < 1:
            raise InputError(f"bag {np.argmax(counts < 1)} is empty: every bag needs at least one point")
        if counts.sum() != len(points):
            raise InputError(f"sizes add up to {counts.sum()}, but there are {len(points)} points")
        offsets = offsets_of(counts)
        return cls(points, torch.from_numpy(offsets).to(points.device), offsets)._checked(gaps).with_weights(weights)

    @classmethod
    def from_list(
        cls,
        bags: Iterable[Any],
        names: Sequence[str] | None = None,
        weights: Iterable[Any] | None = None,
        *,
        gaps: bool = False,
    ) -> Bags:
        """Pack arrays, tensors or data frames, each ``(n_i, d)``. Frames are matched by ``names``, or to the first."""
        bags = list(bags)
        points = _joined(bags)
        if points is None:
            bags = _matrices(bags, names)
            points = torch.cat(bags)
        sizes = [bag.shape[0] for bag in bags]
        if weights is not None:
            if len(weights := list(weights)) != len(bags):
                raise InputError(f"there are {len(bags)} bags, but weights for {len(weights)}")
            weights = torch.cat([_weights(own, (sizes[i],), f"bag {i}'s weights") for i, own in enumerate(weights)])
        return cls.from_sizes(points, sizes, weights, gaps=gaps)

    @classmethod
    def from_dense(
        cls, x: Values, mask: Values | None = None, weights: Values | None = None, *, gaps: bool = False
    ) -> Bags:
        """Pack a ``(B, n, d)`` array. A ``(B, n)`` mask is true at real points; padding may hold anything."""
        x = as_floats(x, "x")
        if x.ndim != 3:
            raise InputError(f"dense bags must have shape (bags, points, features), but got {tuple(x.shape)}")
        if x.numel() == 0:
            raise InputError(f"dense bags of shape {tuple(x.shape)} are empty: each axis needs at least one entry")
        weights = None if weights is None else _weights(weights, x.shape[:2]).to(x.device)
        if mask is None:
            bags = cls(x.flatten(0, 1), torch.arange(x.shape[0] + 1, device=x.device) * x.shape[1])._checked(gaps)
            return bags if weights is None else bags.with_weights(weights.flatten())
        mask = torch.as_tensor(mask, device=x.device)
        if mask.shape != x.shape[:2]:
            raise InputError(f"mask must have shape {tuple(x.shape[:2])}, but got {tuple(mask.shape)}")
        if ((mask != 0) & (mask != 1)).any():
            raise InputError("mask must hold only true and false, or 1 and 0")
        mask = mask.bool()
        return cls.from_sizes(x[mask], mask.sum(1), None if weights is None else weights[mask], gaps=gaps)

    @classmethod
    def from_index(cls, points: Values, index: Values, weights: Values | None = None, *, gaps: bool = False) -> Bags:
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
            order = torch.from_numpy(numbers).to(points.device).argsort(stable=True)
            points = points[order]
            weights = None if weights is None else _weights(weights, order.shape).to(order.device)[order]
        return cls.from_sizes(points, np.bincount(numbers), weights, gaps=gaps)

    @classmethod
    def joined(cls, parts: Sequence[Bags]) -> Bags:
        """Put several lots of like bags one after another."""
        points, weights, covariates = (
            None if getattr(parts[0], name) is None else torch.cat([getattr(part, name) for part in parts])
            for name in ("points", "weights", "covariates")
        )
        assert points is not None
        offsets = offsets_of(np.concatenate([np.diff(part.host_offsets) for part in parts]))
        return cls(points, torch.from_numpy(offsets).to(points.device), offsets, weights, covariates)

    @property
    def host_offsets(self) -> Integers:
        """:attr:`offsets` in main memory, so that selecting bags never waits for a GPU."""
        if self._host_offsets is None:
            self._host_offsets = self.offsets.cpu().numpy()
        return self._host_offsets

    @property
    def sizes(self) -> Tensor:
        """The number of points in each bag, shape ``(B,)``."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def totals(self) -> Tensor:
        """Each bag's total weight, or else its number of points."""
        return self.sizes if self.weights is None else self.sums(self.weights)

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
                return self._part(slice(start, bounds[last]), key, offsets, bounds[first : last + 1] - start)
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
        return self._part(rows, key, offsets, new)

    def to(self, *args: Any, **kwargs: Any) -> Bags:
        """Move the bags or change the points' dtype; takes the arguments of :meth:`torch.Tensor.to`."""
        points = self.points.to(*args, **kwargs)
        if points is self.points:
            return self
        weights, covariates = (own if own is None else own.to(points.device) for own in (self.weights, self.covariates))
        return Bags(points, self.offsets.to(points.device), self._host_offsets, weights, covariates)

    def detach(self) -> Bags:
        """Return the same bags, outside any autograd graph."""
        bags = self.with_points(self.points.detach())
        bags.weights = None if self.weights is None else self.weights.detach()
        return bags

    def with_points(self, points: Tensor) -> Bags:
        """Return the same bags with each point replaced, for instance by a learned embedding of it."""
        if points.ndim != 2 or points.shape[0] != self.points.shape[0]:
            raise InputError(f"points must have shape ({len(self.points)}, features), but got {tuple(points.shape)}")
        return Bags(points, self.offsets, self._host_offsets, self.weights, self.covariates)

    def with_weights(self, weights: Values | None) -> Bags:
        """Return the same bags with ``(N,)`` weights, such as a learned attention's, or with none."""
        bags = self.with_points(self.points)
        bags.weights = None if weights is None else _weights(weights, self.points.shape[:1]).to(self.device)
        if bags.weights is not None and not all_finite(
            torch.stack([bags.weights.amin().sqrt(), bags.totals.log().sum()])
        ):
            if wrong := (~(bags.weights >= 0) | bags.weights.isinf()).nonzero()[:1, 0].tolist():
                where = "bag {} at point {}".format(*self.locate(wrong[0]))
                raise InputError(
                    f"the weight of {where} is {bags.weights[wrong[0]]:g}, but must be finite and 0 or more"
                )
            bag = int(bags.totals.log().abs().argmax())
            raise InputError(
                f"the weights of bag {bag} add up to {bags.totals[bag]:g}: mend them, or leave the bag out"
            )
        return bags

    def reweighted(self, factors: Tensor | None) -> Bags:
        """Return the same bags with their weights multiplied by any ``(N,)`` factors, which are not checked."""
        bags = self.with_points(self.points)
        if factors is not None:
            bags.weights = factors if self.weights is None else self.weights * factors
        return bags

    def shares(self, dtype: torch.dtype) -> Tensor | None:
        """Return any weights, scaled to average 1 in each bag."""
        if self.weights is None:
            return None
        return (self.weights / self.per_point((self.totals / self.sizes).to(self.weights.dtype))).to(dtype)

    def locate(self, row: int) -> tuple[int, int]:
        """Return the bag that holds one of the ``points``, and its position there."""
        bag = int(np.searchsorted(self.host_offsets, row, side="right")) - 1
        return bag, row - int(self.host_offsets[bag])

    def per_point(self, values: Tensor) -> Tensor:
        """Repeat each bag's row of ``(B, ...)`` values for each of its points, giving ``(N, ...)``."""
        if exporting():
            return values.index_select(0, self._owners())
        return values.repeat_interleave(self.sizes, dim=0, output_size=self.points.shape[0])

    def sums(self, values: Tensor) -> Tensor:
        """Add up ``(N, ...)`` values over each bag, in float64 and without the weights."""
        if exporting():
            return self._scattered(values.double(), "sum", 0.0)
        sums = torch.segment_reduce(values.detach().double(), "sum", offsets=self.offsets, unsafe=True)
        if not values.requires_grad:
            return sums
        # segment_reduce repeats exactly on a GPU, but has no second derivative. So a sum of zeros carries the gradient.
        return sums.index_add(
            0, self.per_point(torch.arange(len(self), device=self.device)), (values - values.detach()).double()
        )

    def highest(self, values: Tensor) -> Tensor:
        """Return the greatest of ``(N, ...)`` values in each bag, passing over NaN. It has no gradient."""
        values = values.detach().masked_fill(values.isnan(), -torch.inf)
        if exporting():
            return self._scattered(values, "amax", -torch.inf)
        return torch.segment_reduce(values, "max", offsets=self.offsets, unsafe=True)

    def means(self) -> Tensor:
        """Return each bag's weighted mean point, shape ``(B, d)``."""
        points = self.points if self.weights is None else self.points * self.weights[:, None]
        return (self.sums(points) / self.totals[:, None]).to(self.points.dtype)

    def observed_means(self) -> Tensor:
        """Return :meth:`means` over the values that are not missing, and NaN where all are."""
        return (
            self.with_points(self.points.nan_to_num()).means()
            / self.with_points(1 - self.points.isnan().to(self.points)).means()
        )

    def drawn_points(self) -> Tensor:
        """Return a sample of the points, in proportion to their weights; always the same one."""
        ends = (torch.ones_like(self.points[:, 0]) if self.weights is None else self.weights).double().cumsum(0)
        places = torch.from_numpy(np.random.default_rng(0).random(_sample_size(self))).to(ends)
        return self.points[torch.searchsorted(ends, places * ends[-1], right=True)]

    def unsteady(self) -> Tensor:
        """Flag, with shape ``(N, d)``, values that are below another in their bag. A constant feature has none."""
        return self.points < self.per_point(self.highest(self.points))

    def filled(self, columns: list[bool]) -> Bags:
        """Return the bags with the gaps in some constant features filled from the bag's other rows."""
        fill = self.points.isnan() & self.points.new_tensor(columns).bool()
        highest = self.per_point(self.highest(self.points))
        return self.with_points(highest.where(fill & (highest > -torch.inf), self.points))

    def blocks(self, max_bags: int = BLOCK_BAGS, width: int = 0) -> Iterator[Bags]:
        """Yield the bags in order, and so few at a time that memory is bounded if points grow to ``width`` columns."""
        most = BLOCK_VALUES // max(self.num_features, width)
        return (self[part] for part in runs(np.diff(self.host_offsets), max_bags, most))

    def _owners(self) -> Tensor:
        """Return each point's bag, by operators that every runtime has."""
        ends = self.offsets[1:]
        return ends.new_zeros(self.points.shape[0] + 1).scatter_add(0, ends, torch.ones_like(ends)).cumsum(0)[:-1]

    def _scattered(self, values: Tensor, how: str, start: float) -> Tensor:
        owners = self._owners().view(-1, *[1] * (values.ndim - 1)).expand_as(values)
        return values.new_full((self.offsets.shape[0] - 1, *values.shape[1:]), start).scatter_reduce(
            0, owners, values, how
        )

    def _part(self, rows: slice | Tensor, bags: Any, offsets: Tensor, host_offsets: Integers) -> Bags:
        def take(values: Tensor) -> Tensor:
            return values[rows] if isinstance(rows, slice) else values.index_select(0, rows)

        weights = None if self.weights is None else take(self.weights)
        covariates = None if self.covariates is None else self.covariates[bags]
        return Bags(take(self.points), offsets, host_offsets, weights, covariates)

    def _checked(self, gaps: bool) -> Bags:
        if not all_finite(self.points) and len(
            wrong := (self.points.isinf() if gaps else ~self.points.isfinite()).nonzero()
        ):
            row, column = wrong[0].tolist()
            bag, point = self.locate(row)
            raise InputError(
                f"bag {bag} has a non-finite value ({self.points[row, column].item()}) at point {point}, "
                f"feature {column}: drop or fill it first{'' if gaps else ', as you would a masked one'}"
            )
        return self


BagsLike = Bags | Tensor | NDArray[Any] | Sequence[Any]


def as_bags(bags: BagsLike, names: Sequence[str] | None = None, gaps: bool = False) -> Bags:
    """Accept ``Bags``, a ``(B, n, d)`` array or tensor, or a nested tensor or sequence of ``(n_i, d)`` ones."""
    if isinstance(bags, Bags):
        return bags
    if isinstance(bags, Tensor) and bags.is_nested:
        return Bags.from_list(bags.unbind(), gaps=gaps)
    if isinstance(bags, Tensor) or (isinstance(bags, np.ndarray) and bags.dtype != object):
        return Bags.from_dense(bags, gaps=gaps)
    if column_names(bags):
        raise InputError(
            "a data frame is one bag: pass a list of them, such as [rows[features] for _, rows in frame.groupby(...)]"
        )
    return Bags.from_list(bags, names, gaps=gaps)


def sample_points(bags: Bags, index: Integers) -> Tensor:
    """Return the points of some bags or, if there are many, a uniform sample of them; always the same one."""
    stops = bags.host_offsets[index + 1]
    ends = (stops - bags.host_offsets[index]).cumsum()
    count = _sample_size(bags)
    rows = (
        np.arange(ends[-1]) if ends[-1] <= count else np.sort(np.random.default_rng(0).integers(ends[-1], size=count))
    )
    rows += np.repeat(stops - ends, np.diff(rows.searchsorted(ends), prepend=0))
    return bags.points[torch.from_numpy(rows).to(bags.device)]


def _sample_size(bags: Bags) -> int:
    return min(16_384, BLOCK_VALUES // bags.num_features)


def _matrix(values: Tensor | ArrayLike, what: str) -> Tensor:
    tensor = as_floats(values, what)
    if tensor.numel() == 0:
        raise InputError(f"{what} is empty (shape {tuple(tensor.shape)}): at least one point and feature is needed")
    if tensor.ndim != 2:
        hint = "; for a single feature use reshape(-1, 1)" if tensor.ndim == 1 else ""
        raise InputError(f"{what} must have shape (points, features), but got {tuple(tensor.shape)}{hint}")
    return tensor


def _weights(values: Values, shape: Sequence[int], what: str = "weights") -> Tensor:
    weights = as_floats(values, what)
    if weights.shape != tuple(shape):
        raise InputError(f"{what} must have shape {tuple(shape)}, but got {tuple(weights.shape)}")
    return weights.to(torch.promote_types(weights.dtype, torch.float32))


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
    refuse_masked(values, what)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{what} must be a vector of integers, but got {array.dtype} of shape {array.shape}")
    return array.astype(np.int64)
