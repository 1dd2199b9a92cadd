"""Noticing a spreadsheet's totals row."""

import re

import numpy as np

from phasenet.bags import Bags
from phasenet.errors import InputError

__all__ = ["refuse_totals"]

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
