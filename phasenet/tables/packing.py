"""Packing points into bags as they are read: in memory if they are few, and otherwise in a memory-mapped file."""

import hashlib
import math
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import LARGEST, Floats, Integers, offsets_of
from phasenet.system.files import atomic

__all__ = ["MappedBags", "Packer", "with_columns"]

MEMORY_BYTES = 2**27  # of points; more go to disk
FEW_VALUES = 2**17  # are not worth loading a compiled kernel for

Runs = NDArray[np.int32]  # a row of bags over a row of lengths, for each run of rows that are in one bag
Block = tuple[Floats, Runs]


class MappedBags(Bags):
    """Bags whose points stay in a file of float64 rows. Another process that is sent them maps the same file."""

    def __init__(self, path: Path, sizes: Integers, width: int) -> None:
        self.arguments, offsets = (path, sizes, width), offsets_of(sizes)
        # A shared mapping, unlike a copy-on-write one, does not count as the process's own memory.
        points = np.memmap(path, np.float64, "r+", shape=(int(offsets[-1]), width))
        super().__init__(torch.from_numpy(points), torch.from_numpy(offsets), offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedBags, self.arguments


def with_columns(bags: Bags, order: list[int], extra: Floats | None = None) -> Bags:
    """Choose among the points' columns and, after them, any with a row for each bag. Points on disk stay there."""
    extra, done = np.empty((len(bags), 0)) if extra is None else extra, 0
    if order == list(range(bags.num_features)) and not extra.size:
        return bags

    def rows(part: Bags) -> Tensor:
        own = torch.from_numpy(extra[done : done + len(part)]).to(part.points)
        return torch.cat([part.points, part.per_point(own)], 1)[:, order]

    if not isinstance(bags, MappedBags):
        return bags.with_points(rows(bags))
    source, sizes, _ = bags.arguments
    path = source.with_name(hashlib.sha256(repr((source.name, order)).encode() + extra.tobytes()).hexdigest()[:24])
    if not path.exists():
        _need(path.parent, 8 * len(bags.points) * len(order))
        with atomic(path) as temporary, temporary.open("wb") as file:
            for block in bags.blocks():
                file.write(rows(block).numpy().tobytes())
                done += len(block)
    return MappedBags(path, sizes, len(order))


class Packer:
    """Takes blocks of points, whose bags may come in any order: :meth:`stage` a block, then :meth:`keep` it.

    Attributes:
        sizes: The number of points in each bag so far, with room for more bags.
        folder: Where the points are, once they have outgrown memory.
    """

    def __init__(self, claim: Callable[[], Path] | None = None) -> None:
        """``claim`` gives an empty folder when one is needed. Without it, everything stays in memory."""
        self.claim = claim
        self.folder: Path | None = None
        self.points, self.filled = np.empty((0, 0)), 0
        self.runs: list[Runs] = []  # of each block in memory
        self.spilled: list[tuple[int, int]] = []  # the rows and the runs of each block on disk
        self.sizes, self.in_order, self.last_bag = np.zeros(0, np.int64), True, 0

    def stage(self, columns: list[Floats], rows: int) -> bool:
        """Copy a block's columns, and return whether all their values are below ``LARGEST`` in size."""
        if self.filled + rows > len(self.points):
            self._make_room(rows, len(columns))
        target = self.points[self.filled : self.filled + rows]
        if self.folder is None and (self.filled + rows) * len(columns) < FEW_VALUES:
            target.T[:] = columns or 0
            return bool((abs(target) < LARGEST).all())
        from phasenet.ops.kernels.rows import interleave

        return interleave(columns, LARGEST, target)

    def keep(self, bags: Integers, lengths: Integers) -> None:
        """Accept the block that was staged last, given the bag and the length of each run of its rows."""
        self.in_order = self.in_order and bags[0] >= self.last_bag and bool((bags[1:] >= bags[:-1]).all())
        self.last_bag = int(bags[-1])
        if bags.max() >= len(self.sizes):
            self.sizes = np.pad(self.sizes, (0, 2 * bags.max() + 1 - len(self.sizes)))
        np.add.at(self.sizes, bags, lengths)
        self.runs.append(np.stack([bags, lengths], dtype=np.int32))
        self.filled += int(lengths.sum())

    def finish(self) -> Bags:
        """Return the bags that have points, each with its rows in the order that they came."""
        sizes, shape = self.sizes[self.sizes > 0], (int(self.sizes.sum()), self.points.shape[1])
        if self.folder is None:
            points = self.points
            if self.in_order:
                points.resize(shape, refcheck=False)
            else:
                self._sort(self._blocks_in_memory(), points := np.empty(shape))
            return Bags(torch.from_numpy(points), torch.from_numpy(offsets_of(sizes)))
        self._spill(self.folder)
        if not self.in_order:
            _need(self.folder, 8 * math.prod(shape))
            self._sort(self._blocks_on_disk(self.folder), np.memmap(self.folder / "sorted", np.float64, "w+", 0, shape))
            (self.folder / "sorted").replace(self.folder / "points")
        (self.folder / "runs").unlink()
        return MappedBags(self.folder / "points", sizes, shape[1])

    def _make_room(self, rows: int, width: int) -> None:
        if self.filled and self.claim is not None:
            self.folder = self.folder or self.claim()
            self._spill(self.folder)
        if self.filled + rows > len(self.points):  # memory that is never written to costs nothing
            larger = np.empty((max(2 * self.filled + rows, MEMORY_BYTES // (8 * max(1, width))), width))
            larger[: self.filled] = self.points[: self.filled].reshape(self.filled, width)
            self.points = larger

    def _blocks_in_memory(self) -> Iterator[Block]:
        start = 0
        for runs in self.runs:
            stop = start + int(runs[1].sum())
            yield self.points[start:stop], runs
            start = stop

    def _spill(self, folder: Path) -> None:
        _need(folder, 2 * self.points[: self.filled].nbytes)
        with (folder / "points").open("ab") as points_file, (folder / "runs").open("ab") as runs_file:
            for points, runs in self._blocks_in_memory():
                points_file.write(points.data)
                runs_file.write(runs.data)
                self.spilled.append((len(points), runs.shape[1]))
        self.runs, self.filled = [], 0

    def _blocks_on_disk(self, folder: Path) -> Iterator[Block]:
        with (folder / "points").open("rb") as points_file, (folder / "runs").open("rb") as runs_file:
            for rows, runs in self.spilled:
                points = np.fromfile(points_file, np.float64, rows * self.points.shape[1]).reshape(rows, -1)
                yield points, np.fromfile(runs_file, np.int32, 2 * runs).reshape(2, -1)

    def _sort(self, blocks: Iterator[Block], packed: Floats) -> None:
        from phasenet.ops.kernels.rows import place_runs

        free = offsets_of(self.sizes)
        for points, (bags, lengths) in blocks:
            place_runs(points, bags, lengths, free, np.asarray(packed))


def _need(folder: Path, space: int) -> None:
    if shutil.disk_usage(folder).free < space + 2**26:
        raise InputError(f"there is no room in {folder} to convert this data: set XDG_CACHE_HOME to a larger disk")
