"""Dealing the rows of two samples into matched cells, which are independent of each other.

Cell g holds some rows of x and some of y. A test computes one contrast for each cell and flips the cells' signs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats, Integers, on_host
from phasenet.options import Count, checked
from phasenet.twosample.samples import Samples, take_rows

__all__ = ["MIN_UNITS", "Deal", "Groups", "Hand", "deal"]

Groups = tuple[ArrayLike, ArrayLike]

MIN_UNITS = 6  # with fewer cells, no pattern of signs is rare enough for p < 0.05
PAIRS, MOST_CELLS = 100, 512
PILOT_ROWS = 2048
SHUFFLED_ROWS = 2**16  # up to this many rows are drawn at once; more are dealt as they stream by
MOST_ROWS = 10**9 - 1  # the limit of NumPy's hypergeometric draws


@dataclass(frozen=True)
class Hand:
    """One sample's share of the cells. ``cells(start, stop)`` gives consecutive rows their cell, or −1 if unused."""

    rows: Tensor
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


@dataclass(frozen=True)
class Deal:
    """The number of cells, each sample's hand, and some pairs of rows to choose frequencies from."""

    count: int
    hands: tuple[Hand, Hand]
    pilot: tuple[Floats, Floats]


def _plan(units: tuple[int, int]) -> tuple[int, list[int]]:
    """Return the number of cells, and how many of each sample's rows or groups to deal.

    A cell of one row from each sample makes sign flips exact, and small samples get only those. Larger cells compare
    all their pairs of rows, which has more power. Their contrast still has mean zero, and the skews of its two
    halves largely cancel. They do not in a lopsided cell, so the longer sample's extra rows come in slowly.
    """
    fewer = min(units)
    cells = min(fewer, max(PAIRS, min(MOST_CELLS, fewer // 4)))
    extra = fewer**2 // 4000 if fewer > 4 * PAIRS else 0
    return cells, [min(count, fewer + extra) for count in units]


def _in_order(total: int, cells: int) -> Callable[[int, int], Integers]:
    return lambda start, stop: np.arange(start, stop) * cells // total


def _at_random(total: int, used: int, cells: int, rng: np.random.Generator) -> Callable[[int, int], Integers]:
    """Deal as a shuffle of all the rows would, without holding one: the order of a file must not matter."""
    left = np.concatenate([[total - used], np.diff(np.arange(cells + 1) * used // cells)])

    def next_rows(start: int, stop: int) -> Integers:
        counts = rng.multivariate_hypergeometric(left, stop - start)
        left[:] -= counts
        return rng.permutation(np.repeat(np.arange(-1, cells), counts))

    return next_rows


def _pilot(x: Tensor, y: Tensor, rng: np.random.Generator) -> tuple[Floats, Floats]:
    count = min(PILOT_ROWS, len(x), len(y))
    first, second = (take_rows(own, rng.choice(len(own), count, replace=False)) for own in (x, y))
    return first, second


def _random_hand(sample: Tensor, used: int, cells: int, rng: np.random.Generator) -> Hand:
    """Deal ``used`` of a sample's rows at random, and as evenly as they go."""
    if len(sample) > MOST_ROWS:
        raise InputError(f"a sample has {len(sample)} rows, and the limit is {MOST_ROWS}")
    if used > SHUFFLED_ROWS:
        return Hand(sample, _at_random(len(sample), used, cells, rng))
    rows = torch.from_numpy(rng.choice(len(sample), used, replace=False))
    return Hand(sample.index_select(0, rows.to(sample.device)), _in_order(used, cells))


def _deal_rows(samples: Samples, rng: np.random.Generator) -> Deal:
    cells, used = _plan((len(samples.x), len(samples.y)))
    x, y = _random_hand(samples.x, used[0], cells, rng), _random_hand(samples.y, used[1], cells, rng)
    if used[0] == used[1] <= PILOT_ROWS:  # the cells' own pairs, whose differences a flip changes only in sign
        return Deal(cells, (x, y), (take_rows(x.rows, np.arange(used[0])), take_rows(y.rows, np.arange(used[0]))))
    return Deal(cells, (x, y), _pilot(samples.x, samples.y, rng))


def _by_block(rows: int, block: int, used: int, cells: int) -> Callable[[int, int], Integers]:
    """Give each cell a stretch of consecutive blocks, less a fifth of a block that parts it from the next cell."""

    def cell_of(row: Integers) -> Integers:
        number = row * (rows // block) // rows
        return np.where(number < used, number * cells // used, -1)

    def next_rows(start: int, stop: int) -> Integers:
        row = np.arange(start, stop)
        own = cell_of(row)
        return np.where(own == cell_of(row + block // 5), own, -1)

    return next_rows


def _by_group(labels: Integers, used: int, cells: int, rng: np.random.Generator) -> Callable[[int, int], Integers]:
    rank = rng.permutation(labels.max() + 1)
    cell = np.where(rank < used, rank % cells, -1)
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


def deal(samples: Samples, group: Groups | None, block: int | None, rng: np.random.Generator) -> Deal:
    """Deal single rows at random or, if rows depend on each other, whole groups or blocks."""
    if group is not None and block is not None:
        raise InputError("set group or block, not both")
    if group is None and checked("block", block, Count | None) in (None, 1):
        return _deal_rows(samples, rng)
    labels = [] if group is None else _group_numbers(samples, group)
    x_units, y_units = [int(own.max()) + 1 for own in labels] or [
        len(own) // (block or 1) for own in (samples.x, samples.y)
    ]
    if min(x_units, y_units) < MIN_UNITS:
        what = "groups" if labels else f"blocks of {block} rows"
        raise InputError(f"too few {what}: x has {x_units} and y has {y_units}, and each needs at least {MIN_UNITS}")
    cells, used = _plan((x_units, y_units))
    x, y = (
        Hand(
            sample,
            _by_group(labels[i], used[i], cells, rng) if labels else _by_block(len(sample), block or 1, used[i], cells),
        )
        for i, sample in enumerate((samples.x, samples.y))
    )
    return Deal(cells, (x, y), _pilot(samples.x, samples.y, rng))
