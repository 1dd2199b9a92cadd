"""Reading a long table, with a row for each point, into bags."""

import logging
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phasenet.bags import Bags
from phasenet.errors import InputError
from phasenet.schema import find_column
from phasenet.tables.cells import Names, Numbers
from phasenet.tables.formats import open_sheet
from phasenet.tables.sheet import Batch, ReadOptions, Sheet

__all__ = ["Columns", "Table", "read_table"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """Which columns to read.

    Attributes:
        bag: Says which bag a row is in. With ``None``, the file is one bag.
        features: The points' columns. ``None`` takes all that have no other use.
        numbers: Numeric columns with one value for each bag.
        texts: Columns of names with one value for each bag.
        tags: Columns of names with a value for each row. Their codes follow the features in each point.
    """

    bag: str | None
    features: list[str] | None
    numbers: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """A table's bags, in order of first appearance, with a row of ``numbers`` and of ``texts`` for each."""

    bags: Bags
    ids: list[str]
    bag_column: str
    features: list[str]
    numbers: NDArray[np.float64]
    texts: NDArray[np.str_]
    dropped: int


def read_table(path: str | Path, columns: Columns, options: ReadOptions) -> Table:
    """Read a file's bags. Whatever is wrong or ambiguous in it raises an :class:`InputError` that says where."""
    wanted = [*filter(None, [columns.bag]), *(columns.features or []), *columns.numbers, *columns.texts, *columns.tags]
    reading = _Reading(columns, options)
    reading.add_sheet(open_sheet(Path(path).expanduser(), wanted, options), Path(path).stem)
    return reading.finish(str(path))


class _Reading:
    """What has been read so far."""

    def __init__(self, columns: Columns, options: ReadOptions) -> None:
        self.columns, self.options = columns, options
        self.features, self.bag_column = columns.features or [], columns.bag or "file"
        self.ids, self.numbers = Names(), Numbers(options)
        self.texts, self.tags = [Names() for _ in columns.texts], [Names() for _ in columns.tags]
        self.points: list[NDArray[np.float64]] = []
        self.bag_of_point: list[NDArray[np.int64]] = []
        self.per_bag = np.empty((len(columns.numbers) + len(columns.texts), 0))  # NaN until a bag's first row
        self.dropped = 0

    def add_sheet(self, sheet: Sheet, name: str) -> None:
        """Read a file. If no column says which bag a row is in, they are all in the one with this name."""
        find = partial(find_column, names=sheet.names, where=sheet.title)
        bag = [] if self.columns.bag is None else [find(self.columns.bag)]
        others = [find(wanted) for wanted in self.columns.tags + self.columns.numbers + self.columns.texts]
        if not self.features:  # a column without a name is a data frame's index, or what a trailing separator leaves
            self.features = [
                own for i, own in enumerate(sheet.names) if i not in bag + others and not _UNNAMED.fullmatch(own)
            ]
        if not (features := [find(wanted) for wanted in self.features]):
            raise InputError(f"{sheet.title} has no columns left to use as features")
        chosen = bag + features + others
        for position in features:
            if chosen.count(position) > 1:
                raise InputError(
                    f"{sheet.title}: the feature {sheet.names[position]!r} is asked for twice or has another use"
                )
        self.bag_column = sheet.names[bag[0]] if bag else self.bag_column
        names = [self.bag_column, *(sheet.names[position] for position in features + others)]
        for batch in sheet.batches(chosen):
            if not bag:
                same = pa.DictionaryArray.from_arrays(np.zeros(len(batch.rows), np.int8), [name])
                batch = Batch([same, *batch.columns], batch.rows)
            self._add_batch(batch, sheet.title, names)

    def _add_batch(self, batch: Batch, title: str, names: list[str]) -> None:
        def place(column: int, at: int) -> str:
            bag = f" (bag {str(batch.columns[0][at].as_py())[:40]!r})" if column and self.columns.bag else ""
            return f"{title}, row {batch.rows[at]}{bag}, column {names[column]!r}"

        readers: list[Names | Numbers] = [self.ids, *[self.numbers] * len(self.features), *self.tags]
        readers += [*[self.numbers] * len(self.columns.numbers), *self.texts]
        values = [reader.read(batch.columns[column], partial(place, column)) for column, reader in enumerate(readers)]
        keep: NDArray[np.bool_] | None = None
        for column, cells in enumerate(values):
            missing = np.isnan(cells) if cells.dtype == np.float64 else cells < 0
            if missing.any():
                if not self.options.drop_missing:
                    raise InputError(
                        f"{place(column, int(missing.argmax()))} is empty or marked as missing: fill it in, delete "
                        "the row, or set the option drop_missing=true"
                    )
                keep = ~missing if keep is None else keep & ~missing
        if keep is not None:
            self.dropped += int((~keep).sum())
            values, batch = (
                [cells[keep] for cells in values],
                Batch([c.filter(keep) for c in batch.columns], batch.rows[keep]),
            )
        bags, width = values[0].astype(np.int64, copy=False), len(self.features) + len(self.tags)

        if (short := len(self.ids.codes) - self.per_bag.shape[1]) > 0:
            self.per_bag = np.pad(self.per_bag, ((0, 0), (0, short + self.per_bag.shape[1])), constant_values=np.nan)
        for column, known in enumerate(self.per_bag, 1 + width):
            unseen = np.flatnonzero(np.isnan(known[bags]))[::-1]
            known[bags[unseen]] = values[column][unseen]
            if (differs := known[bags] != values[column]).any():
                at, reader = int(differs.argmax()), readers[column]
                before = list(reader.codes)[int(known[bags[at]])] if isinstance(reader, Names) else known[bags[at]]
                raise InputError(
                    f"{place(column, at)} is {batch.columns[column][at]}, but the bag's earlier rows have {before}: "
                    "a bag has one value of this column, so mend the cell or give the bags different names"
                )
        self.points.append(np.stack(values[1 : 1 + width], 1))
        self.bag_of_point.append(bags)

    def finish(self, title: str) -> Table:
        self.numbers.finish()
        if not sum(map(len, self.points)):
            raise InputError(f"{title} has no data rows" + (" without a missing value" if self.dropped else ""))
        ids, index = list(self.ids.codes), np.concatenate(self.bag_of_point)
        present = np.bincount(index, minlength=len(ids)) > 0
        if self.dropped:
            log.warning(
                "%s: dropped %d rows with a missing value, and %d whole bags", title, self.dropped, (~present).sum()
            )
            ids, index = [name for name, kept in zip(ids, present, strict=True) if kept], (present.cumsum() - 1)[index]
        bags = Bags.from_index(np.concatenate(self.points), index)
        _refuse_totals(bags, ids, len(self.features), title)
        numbers, codes = np.split(self.per_bag[:, np.flatnonzero(present)], [len(self.columns.numbers)])
        texts = [np.array(list(names.codes))[row.astype(int)] for names, row in zip(self.texts, codes, strict=True)]
        return Table(
            bags,
            ids,
            self.bag_column,
            self.features,
            numbers.T.copy(),
            np.array(texts, str).reshape(-1, len(ids)).T,
            self.dropped,
        )


_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_TOTAL = re.compile(r"(grand |sub ?-?)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def _refuse_totals(bags: Bags, ids: list[str], features: int, title: str) -> None:
    """A spreadsheet's totals would pass for a bag of one point or, without bags, for a last point."""
    single = np.flatnonzero(np.diff(bags.host_offsets) == 1)
    for bag in single:
        if _TOTAL.fullmatch(ids[bag]):
            raise InputError(f"{title}: the one row of bag {ids[bag]!r} looks like a totals row: delete it")
    if len(bags.points) > 5 and (len(bags) == 1 or len(bags) - 1 in single):
        last, rest = bags.points[-1, :features], bags.points[:-1, :features]
        if last.allclose(rest.sum(0), rtol=1e-6, atol=0) and ((last > rest.amax(0)) | (last < rest.amin(0))).any():
            raise InputError(f"{title}: the last row is the sum of the others, like a totals row: delete it")
