"""What every file format is turned into: named columns, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from phasenet.ops.tensors import BLOCK_VALUES, Integers
from phasenet.schema import normalise
from phasenet.tables.dialect import Dialect

__all__ = ["HEAD_ROWS", "Batch", "Sheet", "batch_rows", "find_header", "has_columns"]

HEAD_ROWS = 200  # how far down a header may be


@dataclass(frozen=True)
class Batch:
    """Some columns of some rows. ``rows`` numbers them from 1, as the file's own editor would."""

    columns: list[pa.Array]
    rows: Integers | range


@dataclass(frozen=True)
class Sheet:
    """An open table.

    Attributes:
        batches: Takes the positions in ``names`` of the columns to read.
        grouping: The marks that may separate thousands in its text.
    """

    title: str
    names: list[str]
    batches: Callable[[list[int]], Iterator[Batch]]
    grouping: str = ","


def batch_rows(columns: int) -> int:
    """Return how many rows to read at once."""
    return max(1024, BLOCK_VALUES // columns)


def has_columns(names: Sequence[str], wanted: Sequence[str]) -> bool:
    """Return whether every wanted name is there, whatever its letter case and spaces."""
    return set(map(normalise, wanted)) <= set(map(normalise, names))


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str], dialect: Dialect) -> tuple[int, list[str]]:
    """Return the number of rows above the data, and the columns' names.

    The header is the first row with the most wanted names. Failing that, the table starts at the first row that
    fills more than one cell, which passes over a title.
    """
    keys = {normalise(name) for name in wanted if dialect.header}
    scores: list[tuple[int, int]] = []
    for row in rows:
        scores.append((len(keys & set(map(normalise, row))), min(2, sum(bool(cell.strip()) for cell in row))))
        if scores[-1] == (len(keys), 2):  # no later row can do better
            break
    first = scores.index(max(scores))
    if dialect.header:
        return first + 1, [name.strip() for name in rows[first]]
    return 0, [str(position) for position in range(len(rows[first]))]
