"""Dealing each of two samples' rows into cells of one size, which are independent of each other.

A test permutes the cells or flips their signs. What is left of a sample goes to one more cell, which stays put.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Integers, on_host
from phasenet.options import Count, checked
from phasenet.twosample.samples import Samples

__all__ = ["MIN_UNITS", "Groups", "Hand", "deal"]

Groups = tuple[ArrayLike, ArrayLike]

MIN_UNITS = 6  # with fewer cells, no pattern of signs is rare enough for p < 0.05
FEWER_CELLS, MORE_CELLS = 512, 1024  # at most, of the smaller sample and of the larger
MOST_ROWS = 10**9 - 1  # the limit of NumPy's hypergeometric draws


@dataclass(frozen=True)
class Hand:
    """One sample's cells.

    Attributes:
        count: The number of whole cells. The rest of the rows are in cell ``count``.
        total: The sample's size, in cells.
        cells: Gives rows ``start`` to ``stop`` their cell, or −1 if they are unused.
    """

    rows: Tensor
    count: int
    total: float
    cells: Callable[[int, int], Integers]

    def blocks(self, size: int) -> Iterator[tuple[Integers, Bags]]:
        """Go through the rows once, and yield the cells met in each block with their rows as bags."""
        for start in range(0, len(self.rows), size):
            block = self.rows[start : start + size]
            cells = self.cells(start, start + len(block)).astype(np.int16)  # which NumPy sorts in linear time
            counts = np.bincount(cells + 1)
            if len(met := np.flatnonzero(counts[1:])):
                order = torch.from_numpy(cells.argsort(kind="stable")[counts[0] :]).to(block.device)
                yield met, Bags.from_sizes(block.index_select(0, order), counts[1:][met])


def _at_random(total: int, size: int, count: int, rng: np.random.Generator) -> Callable[[int, int], Integers]:
    """Deal as a shuffle of all the rows would, without holding one: the order of a file must not matter."""
    if total > MOST_ROWS:
        raise InputError(f"a sample has {total} rows, and the limit is {MOST_ROWS}")
    left = np.append(np.full(count, size), total - size * count)

    def next_rows(start: int, stop: int) -> Integers:
        counts = rng.multivariate_hypergeometric(left, stop - start)
        left[:] -= counts
        return rng.permutation(np.repeat(np.arange(count + 1), counts))

    return next_rows


def _by_block(rows: int, block: int, size: int, count: int) -> Callable[[int, int], Integers]:
    """Give each cell a stretch of consecutive blocks, less a fifth of a block that parts it from the next cell."""

    def cell_of(row: Integers) -> Integers:
        return np.minimum(row * (rows // block) // rows // size, count)

    def next_rows(start: int, stop: int) -> Integers:
        row = np.arange(start, stop)
        own = cell_of(row)
        return np.where(own == cell_of(row + block // 5), own, -1)

    return next_rows


def _by_group(labels: Integers, size: int, count: int, rng: np.random.Generator) -> Callable[[int, int], Integers]:
    cell = np.minimum(rng.permutation(labels.max() + 1) // size, count)
    return lambda start, stop: cell[labels[start:stop]]


def _group_numbers(samples: Samples, group: Groups) -> list[Integers]:
    arrays = [np.asarray(on_host(part)) for part in group] if len(group) == 2 else []
    if [array.shape for array in arrays] != [(len(samples.x),), (len(samples.y),)]:
        raise InputError("group must be a pair of vectors, with a label for each row of x and for each row of y")
    if any((array != array).any() for array in arrays):
        raise InputError("group has a missing label")
    return [
        np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)[1] for array in arrays
    ]


def deal(samples: Samples, group: Groups | None, block: int | None, rng: np.random.Generator) -> list[Hand]:
    """Deal single rows at random or, if rows depend on each other, whole groups or blocks."""
    if group is not None and block is not None:
        raise InputError("set group or block, not both")
    labels = [] if group is None else _group_numbers(samples, group)
    block, both = checked("block", block, Count | None) or 1, (samples.x, samples.y)
    units = [int(own.max()) + 1 for own in labels] or [len(own) // block for own in both]
    if min(units) < MIN_UNITS:
        what = "groups" if labels else f"blocks of {block} rows"
        raise InputError(f"too few {what}: x has {units[0]} and y has {units[1]}, and each needs at least {MIN_UNITS}")
    size, hands = -(-min(units) // FEWER_CELLS), []
    for side, sample in enumerate(both):
        count = min(units[side] // size, MORE_CELLS)
        if labels:
            cells = _by_group(labels[side], size, count, rng)
        else:
            cells = (
                _by_block(len(sample), block, size, count) if block > 1 else _at_random(len(sample), size, count, rng)
            )
        hands.append(Hand(sample, count, units[side] / size, cells))
    return hands
