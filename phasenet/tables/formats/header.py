"""Finding the columns' names among a table's first rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import mode

from phasenet.errors import InputError
from phasenet.schema import normalise
from phasenet.tables.dialect import Dialect

__all__ = ["HEAD_ROWS", "Header", "find_header", "is_number"]

HEAD_ROWS = 200  # how far down a header may be, not counting comments
SAMPLE = 8  # of the last of those rows, which show what the data looks like

Row = list[str]
is_number = re.compile(r"[-+−]?((\d{1,3}([.,]\d{3})+|\d+)([.,]\d*)?|\.\d+)([eE][-+]?\d+)?").fullmatch
_is_rule = re.compile(r"[-=:#\s]*[-=]{3}[-=:\s]*").fullmatch


@dataclass(frozen=True)
class Header:
    """A table's names, and the number of rows above its data.

    Attributes:
        doubtful: Whether the names look like a row of data.
        unclear: Whether a leading ``#`` could be a name or not.
        numeric: The positions of the columns that hold numbers.
    """

    names: list[str]
    above: int
    doubtful: bool
    numeric: list[int]
    unclear: bool = False

    def check(self, title: object, dialect: Dialect) -> None:
        """Refuse to take what may be data for names."""
        if self.unclear:
            raise InputError(
                f"{title}: the # that starts its header is either a comment's mark or the name of a column of row "
                "numbers. Delete it and the separator after it, or else give that column another name"
            )
        if self.doubtful and dialect.header is None:
            raise InputError(
                f"{title} seems to have no header, since row {self.above} is {', '.join(self.names[:8])}: set "
                f"{dialect.option('header')}=false to name the columns 0, 1, 2, …, or to true if those are their names"
            )


def find_header(rows: Sequence[Row], hashed: Collection[int], wanted: Sequence[str], dialect: Dialect) -> Header:
    """Find the first row with the most wanted names, or else the one above the data that is most like a header.

    Titles are passed over, as are a rule of dashes under the names and any units between the two.

    Args:
        rows: Their cells, without outer spaces.
        hashed: The positions of the rows that start with ``#``. One may be the header.
    """
    filled = [i for i, row in enumerate(rows) if any(row)]
    plain = [i for i in filled if i not in hashed] or filled
    sample = [rows[i] for i in (plain[1:] or plain)[: -SAMPLE - 1 : -1]]
    width = mode(map(len, sample))
    columns = list(zip(*(row for row in sample if len(row) == width), strict=True))
    numeric = [
        k for k, own in enumerate(columns) if 2 * sum(map(bool, map(is_number, own))) >= max(1, sum(map(bool, own)))
    ]
    if dialect.header is False:
        return Header([str(position) for position in range(width)], 0, False, numeric)

    def like_data(row: Row) -> bool:
        cells = [row[k].lower() for k in numeric if len(row) == width and row[k]]
        return 2 * sum(bool(is_number(cell)) or cell in ("na", "nan") for cell in cells) > len(cells)

    def ruled(i: int) -> bool:
        return i < len(rows) and bool(_is_rule("".join(rows[i])))

    def named(i: int) -> Row:
        """Take the ``#`` off a header. As a cell by itself, it is a name if the data fills a column for it."""
        row = rows[i]
        if i not in hashed or (name := row[0].lstrip("# ")) in filter(None, row):
            return row
        if name or not any(columns[0]):
            return [name, *row[1:]]
        used = max(_reach(rows[k]) for k in plain)
        return row[1:] if len(row) > width or used < _reach(row) else row

    def rank(i: int) -> tuple[int, ...]:
        row = named(i)
        found, full = len(keys.intersection(map(normalise, row))), sum(map(bool, row)) >= min(2, width)
        if i >= start:
            return found, i == start, False, False, False, -i
        if i in hashed:  # the last comment that fits, unless it is a rule or the units above one
            units = ruled(i + 1) and i > 0 and i - 1 in hashed and len(named(i - 1)) == len(row)
            fits = full and len(row) - width in ((0, -1) if not any(columns[-1]) else (0,)) and not (ruled(i) or units)
            return found * fits, fits, False, fits, False, i
        near = full and abs(len(row) - width) <= 1
        return found, full, near, len(row) == width, True, -i

    keys = {normalise(name) for name in wanted if not (name.isdecimal() and int(name) < width)}
    start = next((i for i in plain if like_data(rows[i])), len(rows))
    first = max((i for i in filled if i <= start), key=rank)
    if keys and rank(first)[0] < len(keys):  # a preamble may look like data
        first = max(filled, key=rank)
    names = [name.strip() for name in named(first)]
    above = next((i for i in (first + 1, first + 2) if ruled(i) and not like_data(rows[i - 1])), first) + 1
    # pandas names columns 0, 1, 2, …, which a table of fractions would hardly start with.
    given = [name for name in names if name]
    counted = given == list(map(str, range(len(given)))) and any("." in cell for row in sample for cell in row)
    numbers = (
        [rows[i][0] for i in plain if i >= above]
        if rows[first][0] == "#" and len(rows[first]) == width > len(names)
        else []
    )
    unclear = len(numbers) > 1 and any(numbers == [*map(str, range(k, k + len(numbers)))] for k in (0, 1))
    return Header(names, above, first >= start and not (rank(first)[0] or counted), numeric, unclear)


def _reach(row: Row) -> int:
    return next((k for k in range(len(row), 0, -1) if row[k - 1]), 0)
