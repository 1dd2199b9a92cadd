"""What every file format is turned into: named columns, a batch of rows at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError
from phasenet.ops.tensors import BLOCK_VALUES, Integers
from phasenet.schema import find_column, normalise
from phasenet.tables.dialect import Dialect

__all__ = ["Batch", "Sheet", "as_arrow", "batch_rows", "count_columns", "has_columns", "only_fitting"]


@dataclass(frozen=True)
class Batch:
    """Some columns of some rows, as Arrow's or NumPy's. ``rows`` numbers them from 1, as the file's editor would."""

    columns: list[Any]
    rows: Integers | range


@dataclass(frozen=True)
class Sheet:
    """An open table.

    Attributes:
        batches: Takes the positions in ``names`` of the columns to read, and of those that should be numbers.
        grouping: If it is text, the marks that may separate thousands.
        aliases: A second name for each column, if the format has any.
        spare: The positions of columns that are features only if they are asked for.
        units: Those that the format gives, by the columns' names.
        notes: What was done to the stored values, once they have been read.
        choices: The options that decided the values under these names, which a model has to remember.
    """

    title: str
    names: list[str]
    batches: Callable[[list[int], Collection[int]], Iterator[Batch]]
    grouping: str = ""
    aliases: Sequence[str] = ()
    spare: Collection[int] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    choices: dict[str, Any] = field(default_factory=dict)

    def find(self, wanted: str) -> int:
        """Return the position of the column with this name, or else this alias, or else a like one."""
        if (position := self._exact.get(wanted)) is not None:
            return position
        by_alias = not has_columns(self.names, [wanted]) and has_columns(self.aliases, [wanted])
        return find_column(wanted, self.aliases if by_alias else self.names, self.title)

    def spread(self, wanted: str) -> list[str]:
        """Return a column's name or, for a matrix ``x``, those of its columns ``x_0``, ``x_1``, …"""
        parts = list(takewhile(self._exact.__contains__, (f"{wanted}_{i}" for i in count())))
        return parts if parts and not has_columns([*self.names, *self.aliases], [wanted]) else [wanted]

    @cached_property
    def _exact(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for names in (self.aliases, self.names):
            first = {name: position for position, name in reversed(list(enumerate(names)))}
            found |= {name: position if first[name] == position else None for position, name in enumerate(names)}
        return found


def as_arrow(cells: Any) -> pa.Array:
    """Return a batch's column as Arrow's, with nulls for masked values."""
    if not isinstance(cells, np.ndarray):
        return cells
    values, mask = np.ma.getdata(cells), np.ma.getmaskarray(cells) if np.ma.is_masked(cells) else None
    try:
        found = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False), mask=mask)
        return found.cast(pa.string()) if found.type == pa.binary() else found
    except pa.ArrowException as error:
        raise InputError(f"an array of {values.dtype} holds neither real numbers nor UTF-8 text: {error}") from None


def batch_rows(columns: int) -> int:
    """Return how many rows to read at once."""
    return max(1024, BLOCK_VALUES // columns)


def count_columns(names: Sequence[str], wanted: Sequence[str]) -> int:
    """Return how many of the wanted names are there, whatever their letter case and spaces."""
    return len(set(map(normalise, wanted)).intersection(map(normalise, names)))


def has_columns(names: Sequence[str], wanted: Sequence[str]) -> bool:
    """Return whether all of them are."""
    return count_columns(names, wanted) == count_columns(wanted, wanted)


def only_fitting(path: object, tables: Mapping[str, Sequence[str]], wanted: Sequence[str], dialect: Dialect) -> str:
    """Given the columns of each of a file's tables, name the one that has the most of the wanted ones."""
    if not tables:
        raise InputError(f"{path} holds no table" + f" called {dialect.part!r}" * (dialect.part is not None))
    counts = {name: count_columns(columns, wanted) for name, columns in tables.items()}
    if len(fitting := [name for name in tables if counts[name] == max(counts.values())]) > 1:
        raise InputError(f"{path} has the tables {fitting}: choose one with {dialect.option('part')}")
    return fitting[0]
