"""Packing points into bags as they are read: in memory if they are few, and otherwise in a memory-mapped file."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from phasenet.bags import Bags
from phasenet.errors import InputError
from phasenet.kernels.threads import run_tasks
from phasenet.tensors import BLOCK_VALUES, Floats, Integers, offsets_of

__all__ = ["MappedBags", "Packer"]

MEMORY_BYTES = 2**27  # of points; more go to disk


class MappedBags(Bags):
    """Bags whose points stay in a file of float64 rows. Another process that is sent them maps the same file."""

    def __init__(self, path: Path, sizes: Integers, width: int) -> None:
        self.arguments, offsets = (path, sizes, width), offsets_of(sizes)
        # A shared mapping, unlike a copy-on-write one, does not count as the process's own memory.
        points = np.memmap(path, np.float64, "r+", shape=(int(offsets[-1]), width))
        super().__init__(torch.from_numpy(points), torch.from_numpy(offsets), offsets)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedBags, self.arguments


class Packer:
    """Takes blocks of points, with each row's bag, in any order.

    Attributes:
        sizes: The number of points in each bag so far, with room for more bags.
        folder: Where the points are, once they have outgrown memory.
    """

    def __init__(self, claim: Callable[[], Path] | None = None) -> None:
        """``claim`` gives an empty folder when one is needed. Without it, everything stays in memory."""
        self.claim = claim
        self.folder: Path | None = None
        self.waiting: list[tuple[list[NDArray[Any]], Integers, Integers]] = []
        self.sizes, self.bytes, self.width = np.zeros(0, np.int64), 0, 0
        self.in_order, self.last_bag = True, 0

    def add(self, columns: list[NDArray[Any]], bags: Integers, lengths: Integers) -> None:
        """Take a block's columns, and the bag and length of each run of its rows."""
        self.in_order = self.in_order and bags[0] >= self.last_bag and bool((bags[1:] >= bags[:-1]).all())
        self.last_bag, self.width = int(bags[-1]), len(columns)
        self.bytes += 8 * self.width * int(lengths.sum())
        if bags.max() >= len(self.sizes):
            self.sizes = np.pad(self.sizes, (0, 2 * bags.max() + 1 - len(self.sizes)))
        np.add.at(self.sizes, bags, lengths)
        self.waiting.append((columns, bags, lengths))
        if self.bytes > MEMORY_BYTES and self.claim is not None:
            self._spill(self.claim)

    def finish(self) -> Bags:
        """Return the bags that have points, each with its rows in the order that they came."""
        sizes = self.sizes[self.sizes > 0]
        if self.folder is None:
            points = self._points()
            if not self.in_order:
                points = points[self._bags().argsort(kind="stable")]
            return Bags(torch.from_numpy(points), torch.from_numpy(offsets_of(sizes)))
        if not self.in_order:
            self._sort(self.folder)
        (self.folder / "bags").unlink()
        return MappedBags(self.folder / "points", sizes, self.width)

    def _bags(self) -> NDArray[np.int32]:
        return np.concatenate([bags.astype(np.int32).repeat(lengths) for _, bags, lengths in self.waiting])

    def _points(self) -> Floats:
        """Turn the waiting columns into rows, a piece that fits the cache at a time."""
        starts = np.cumsum([0, *(lengths.sum() for _, _, lengths in self.waiting)])
        points, step = np.empty((starts[-1], self.width)), max(512, 2**15 // max(1, self.width))

        def fill(block: int) -> None:
            rows = points[starts[block] : starts[block + 1]]
            for first in range(0, len(rows), step):
                for position, column in enumerate(self.waiting[block][0]):
                    rows[first : first + step, position] = column[first : first + step]

        run_tasks(fill, len(self.waiting))
        return points

    def _spill(self, claim: Callable[[], Path]) -> None:
        self.folder = self.folder or claim()
        points = self._points()
        _need(self.folder, 2 * points.nbytes)
        with (self.folder / "points").open("ab") as rows, (self.folder / "bags").open("ab") as numbers:
            rows.write(points.data)
            numbers.write(self._bags().data)
        self.waiting.clear()

    def _blocks(self, folder: Path) -> Iterator[tuple[Floats, NDArray[np.int32]]]:
        with (folder / "points").open("rb") as rows, (folder / "bags").open("rb") as numbers:
            while len(bags := np.fromfile(numbers, np.int32, max(1, BLOCK_VALUES // self.width))):
                yield np.fromfile(rows, np.float64, len(bags) * self.width).reshape(-1, self.width), bags

    def _sort(self, folder: Path) -> None:
        """Send each row to the next free place in its bag."""
        _need(folder, self.bytes)
        packed = np.memmap(folder / "sorted", np.float64, "w+", shape=(int(self.sizes.sum()), self.width))
        free = self.sizes.cumsum() - self.sizes
        for points, bags in self._blocks(folder):
            order = bags.argsort(kind="stable")
            met, first, counts = np.unique(bags[order], return_index=True, return_counts=True)
            packed[np.repeat(free[met] - first, counts) + np.arange(len(bags))] = points[order]
            free[met] += counts
        packed.flush()
        del packed
        (folder / "sorted").replace(folder / "points")


def _need(folder: Path, space: int) -> None:
    if shutil.disk_usage(folder).free < space + 2**26:
        raise InputError(f"there is no room in {folder} to convert this data: set XDG_CACHE_HOME to a larger disk")
