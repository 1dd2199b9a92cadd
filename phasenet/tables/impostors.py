"""Rows and columns that would pass for data: a spreadsheet's totals, and row numbers."""

import re

import numpy as np

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import BLOCK_VALUES

__all__ = ["refuse_row_numbers", "refuse_totals"]

FEWEST_ROWS = 30  # from here on, measurements do not fill half of a range of integers without a tie
_TOTAL = re.compile(r"(grand |sub ?-?)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def refuse_totals(bags: Bags, ids: list[str], features: int, title: str) -> None:
    """Raise an error at totals, which would pass for a bag of one point or, without bags, for a last point."""
    single = np.flatnonzero(np.diff(bags.host_offsets) == 1)
    for bag in single:
        if _TOTAL.fullmatch(ids[bag]):
            raise InputError(f"{title}: the one row of bag {ids[bag]!r} looks like a totals row: delete it")
    if len(bags.points) > 5 and (len(bags) == 1 or len(bags) - 1 in single):
        last, rest = bags.points[-1, :features], bags.points[:-1, :features]
        if last.allclose(rest.sum(0), rtol=1e-6, atol=0) and ((last > rest.amax(0)) | (last < rest.amin(0))).any():
            raise InputError(f"{title}: the last row is the sum of the others, like a totals row: delete it")


def refuse_row_numbers(bags: Bags, features: list[str], title: str, option: str) -> None:
    """Raise an error at a column of distinct, closely spaced integers. In a sorted table it gives the label away."""
    points, count = bags.points.numpy(), len(bags.points)
    head = np.sort(points[:1024, : len(features)], 0)
    suspects = (head % 1 == 0).all(0) & np.diff(head, axis=0).all(0) & (count >= FEWEST_ROWS)
    for position in np.flatnonzero(suspects):
        column = points[:, position]
        if (span := column.max() - (lowest := column.min())) < 2 * count:
            seen = np.zeros(int(span) + 1, bool)
            for block in np.array_split(column, -(-count // BLOCK_VALUES)):
                seen[(block - lowest).astype(np.int64)] = True
            if seen.sum() == count:
                raise InputError(
                    f"{title}: the column {features[position]!r} only numbers the rows, and would mislead as a "
                    f"feature: delete it, or name the columns to use with {option}=[...]"
                )
