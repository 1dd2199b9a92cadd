"""Reading a long table, with a row for each point, into bags."""

import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phasenet.bags import Bags
from phasenet.errors import InputError
from phasenet.schema import find_column
from phasenet.tables.cache import cached
from phasenet.tables.cells import Classes, Names, Numbers
from phasenet.tables.formats import bag_names, find_files, open_frame, open_sheet
from phasenet.tables.packing import Packer
from phasenet.tables.sheet import Batch, ReadOptions, Sheet, has_columns
from phasenet.tables.table import Columns, Table
from phasenet.tensors import Floats

__all__ = ["read_bag_values", "read_table"]

FILE_COLUMN = "file"  # what the bag column is called where each file is a bag
MOST_BAGS = 20_000_000  # each has its name and labels in memory

log = logging.getLogger(__name__)


def read_table(source: Any, columns: Columns, options: ReadOptions) -> Table:
    """Read the bags of a file, a folder, a pattern or a data frame.

    Whatever is wrong or ambiguous raises an :class:`InputError` that says where. Points that are too many for
    memory are converted once, and then mapped from the user's cache.
    """
    if isinstance(source, str | Path):
        files = find_files(source)

        def read(packer: Packer) -> Table:
            reading = _Reading(columns, options, packer)
            for path, name in zip(files, [""] * len(files) if columns.bag else bag_names(files), strict=True):
                reading.add_sheet(open_sheet(path, columns.named, options), name)
            return reading.finish(str(source))

        table = cached(files, (columns, options), read)
    else:
        reading, sheet = _Reading(columns, options, Packer()), open_frame(source)
        reading.add_sheet(sheet, "frame")
        table = reading.finish(sheet.title)
    if table.dropped:
        log.warning("%s: dropped %d rows with a missing value", table.title, table.dropped)
    return table


def read_bag_values(
    source: Any, ids: list[str], columns: Columns, options: ReadOptions
) -> tuple[Floats, NDArray[np.str_]]:
    """Return the ``numbers`` and ``texts`` of some bags from a table with a row for each, and perhaps for others."""
    table = read_table(source, columns, replace(options, separator=None, header=True, part=None))
    rows = {name: row for row, name in enumerate(table.ids)}
    if columns.bag == FILE_COLUMN:  # people list files with their endings, too
        rows = {name.removesuffix(".gz").rpartition(".")[0]: row for name, row in rows.items()} | rows
    if absent := [name for name in ids if name not in rows]:
        raise InputError(
            f"{table.title} has no row for {len(absent)} of the bags, such as {absent[0]!r} (its own look like "
            f"{table.ids[0]!r}): add them, or write the names alike"
        )
    index = [rows[name] for name in ids]
    return table.numbers[index], table.texts[index]


class _Reading:
    """What has been read so far."""

    def __init__(self, columns: Columns, options: ReadOptions, packer: Packer) -> None:
        self.columns, self.options, self.packer = columns, options, packer
        self.features, self.bag_column = columns.features, columns.bag or FILE_COLUMN
        self.ids, self.numbers = Names(), Numbers(options)
        self.texts, self.tags = [Names() for _ in columns.texts], [Names() for _ in columns.tags]
        if columns.classes:
            self.texts[0] = Classes(options)
        self.per_bag = np.empty((len(columns.numbers) + len(columns.texts), 0))  # NaN until a bag's first row
        self.dropped = 0

    def add_sheet(self, sheet: Sheet, name: str) -> None:
        """Read a file. If no column says which bag a row is in, they are all in the one with this name."""
        find = partial(find_column, names=sheet.names, where=sheet.title)
        bag = [] if self.columns.bag is None else [find(self.columns.bag)]
        others = [find(wanted) for wanted in self.columns.tags + self.columns.numbers + self.columns.texts]
        if self.features is None:  # a column without a name is a frame's index, or what a trailing separator leaves
            unused = [own for i, own in enumerate(sheet.names) if i not in bag + others and not _UNNAMED.fullmatch(own)]
            self.features = [own for own in unused if not has_columns(self.columns.ignored, [own])]
            if not self.features:
                raise InputError(f"{sheet.title} has no columns left to use as features")
        features = [find(wanted) for wanted in self.features]
        chosen = bag + features + others
        for position in features:
            if chosen.count(position) > 1:
                raise InputError(
                    f"{sheet.title}: the feature {sheet.names[position]!r} is asked for twice or has another use"
                )
        self.bag_column = sheet.names[bag[0]] if bag else self.bag_column
        names, rows = [self.bag_column, *(sheet.names[position] for position in features + others)], 0
        for batch in sheet.batches(chosen):
            if not bag:
                same = pa.DictionaryArray.from_arrays(np.zeros(len(batch.rows), np.int8), [name])
                batch = Batch([same, *batch.columns], batch.rows)
            if len(batch.rows):
                self._add_batch(batch, sheet.title, names, len(features))
            rows += len(batch.rows)
        if not rows:
            raise InputError(f"{sheet.title} has no data rows")

    def _add_batch(self, batch: Batch, title: str, names: list[str], features: int) -> None:
        def place(column: int, at: int) -> str:
            bag = f" (bag {str(batch.columns[0][at].as_py())[:40]!r})" if column and self.columns.bag else ""
            return f"{title}, row {batch.rows[at]}{bag}, column {names[column]!r}"

        readers: list[Names | Numbers] = [self.ids, *[self.numbers] * features, *self.tags]
        readers += [*[self.numbers] * len(self.columns.numbers), *self.texts]
        values = [reader.read(batch.columns[column], partial(place, column)) for column, reader in enumerate(readers)]
        keep: NDArray[np.bool_] | None = None
        for column, cells in enumerate(values):
            if np.isnan(lowest := cells.min()) or (cells.dtype != np.float64 and lowest < 0):
                missing = np.isnan(cells) if cells.dtype == np.float64 else cells < 0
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
        bags, width = values[0].astype(np.int32, copy=False), features + len(self.tags)

        if len(self.ids.codes) > MOST_BAGS:
            raise InputError(
                f"{title} has more than the limit of {MOST_BAGS} bags: is {names[0]!r} the right bag column?"
            )
        if (short := len(self.ids.codes) - self.per_bag.shape[1]) > 0:
            self.per_bag = np.pad(self.per_bag, ((0, 0), (0, short + self.per_bag.shape[1])), constant_values=np.nan)
        if not len(bags):
            return
        new_bag = _changes(bags)
        for column, known in enumerate(self.per_bag, 1 + width):
            rows = np.flatnonzero(new_bag | _changes(values[column]))  # the others repeat the row before
            unseen = rows[np.isnan(known[bags[rows]])][::-1]
            known[bags[unseen]] = values[column][unseen]
            if (differs := known[bags[rows]] != values[column][rows]).any():
                at, reader = int(rows[differs.argmax()]), readers[column]
                before = list(reader.codes)[int(known[bags[at]])] if isinstance(reader, Names) else known[bags[at]]
                raise InputError(
                    f"{place(column, at)} is {batch.columns[column][at]}, but the bag's earlier rows have {before}: "
                    "a bag has one value of this column, so mend the cell or give the bags different names"
                )
        starts = np.flatnonzero(new_bag)
        self.packer.add(values[1 : 1 + width], bags[starts].astype(np.int64), np.diff(starts, append=len(bags)))

    def finish(self, title: str) -> Table:
        self.numbers.finish()
        present, names, features = np.flatnonzero(self.packer.sizes), list(self.ids.codes), self.features or []
        if not len(present):
            raise InputError(f"{title} has no data rows without a missing value")
        if len(present) < len(names):
            log.warning("%s: %d bags have no rows left", title, len(names) - len(present))
        ids, bags = [names[code] for code in present], self.packer.finish()
        if features:
            _refuse_totals(bags, ids, len(features), title)
        numbers, codes = np.split(self.per_bag[:, present], [len(self.columns.numbers)])
        texts = np.array(
            [np.array(list(own.codes))[row.astype(int)] for own, row in zip(self.texts, codes, strict=True)], str
        )
        return Table(
            title, bags, ids, self.bag_column, features, numbers.T.copy(), texts.reshape(-1, len(ids)).T, self.dropped
        )


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.concatenate([[True], values[1:] != values[:-1]])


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
