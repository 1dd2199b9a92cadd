"""Gathering a long table's rows, one for each point, into bags."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError, NotANumber
from phasenet.ops.tensors import LARGEST, Floats, Integers
from phasenet.schema import FILE_STEP, SOURCE, Schema
from phasenet.system.threads import ahead
from phasenet.tables.cache import Table, cached
from phasenet.tables.cells import Categories, Classes, Names, Numbers, Place, changes, missing_cells, take
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import bag_names, find_files, open_object, open_sheet
from phasenet.tables.impostors import refuse_row_numbers, refuse_totals
from phasenet.tables.packing import Packer
from phasenet.tables.roles import MOST_CATEGORIES, too_many_categories
from phasenet.tables.sheet import Batch, Sheet, as_arrow, has_columns

__all__ = ["gather"]

MOST_BAGS = 20_000_000  # each has its name and labels in memory
FILES_AHEAD = 2  # each may be loaded whole
_Begun = tuple[Sheet, list[int], Iterator[Batch]]
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")

log = logging.getLogger(__name__)


def gather(source: Any, schema: Schema, dialect: Dialect, ignored: Sequence[str] = (), labels: Any = None) -> Table:
    """Read a file, a folder, a pattern or a data frame. ``ignored`` columns are not features, nor ``labels`` a bag.

    Points that are too many for memory are converted once, and then mapped from the user's cache.
    """
    wanted = [*filter(None, [schema.bag]), *schema.names, *schema.tags, *schema.per_bag]
    wanted = [name for name in wanted if name != SOURCE]
    if isinstance(source, str | Path):
        files = find_files(source, labels)

        def read(packer: Packer) -> Table:
            def begin(path: Path) -> tuple[ExitStack, _Begun]:
                own = held.enter_context(ExitStack())
                return own, reading.begin(own.enter_context(open_sheet(path, wanted, dialect)))

            reading, names = (
                _Reading(schema, dialect, ignored, packer),
                [""] * len(files) if schema.bag else bag_names(files),
            )
            with ExitStack() as held, closing(ahead(begin, files[1:], FILES_AHEAD)) as later:
                # The first file settles the features.
                for (own, begun), name in zip(chain(map(begin, files[:1]), later), names, strict=True):
                    with own:
                        reading.add(begun, name)
            return reading.finish(str(source))

        table = cached(files, (replace(schema, absolute=[], classes=[]), dialect, ignored), read)
    else:
        reading, sheet = _Reading(schema, dialect, ignored, Packer()), open_object(source, dialect)
        reading.add(reading.begin(sheet), "frame")
        table = reading.finish(sheet.title)
    if table.dropped:
        log.warning("%s: dropped %d rows with a missing value", table.title, table.dropped)
    return table


class _Reading:
    """What has been read so far."""

    def __init__(self, schema: Schema, dialect: Dialect, ignored: Sequence[str], packer: Packer) -> None:
        self.schema, self.dialect, self.ignored, self.packer = schema, dialect, ignored, packer
        self.features, self.bag_column = schema.names, schema.key
        self.ids, self.numbers, self.tags = Names(), Numbers(dialect), [Names() for _ in schema.tags]
        target = Classes(dialect) if schema.task == "classification" else self.numbers
        self.facts = {name: target if name in schema.targets else Names() for name in schema.per_bag}
        self.per_bag = np.empty((len(self.facts), 0))  # NaN until a bag's first row
        self.categories: dict[str, Categories] = {}
        self.dropped = self.files = 0
        self.notes, self.choices, self.units = (
            Counter[str](),
            dict[str, Any](),
            dict(dialect.remembered.get("units", {})),
        )

    def begin(self, sheet: Sheet) -> _Begun:
        """Return a sheet with the positions of the columns to read, and its batches, of which the first is ready."""
        bag = [] if self.schema.bag is None else [sheet.find(self.schema.bag)]
        others = [sheet.find(wanted) for wanted in (*self.schema.tags, *self.facts)]
        if not self.files:
            self._settle_features(sheet, {*bag, *others, *sheet.spare})
        features = {name: sheet.find(name) for name in self.features if name != SOURCE}
        uses = Counter(chosen := [*bag, *(features[name] for name in self.features if name != SOURCE), *others])
        for name in (name for name, position in features.items() if uses[position] > 1):
            raise InputError(f"{sheet.title}: the feature {name!r} is asked for twice or has another use")
        batches = sheet.batches(
            chosen, {position for name, position in features.items() if name not in self.categories}
        )
        return sheet, chosen, chain(list(islice(batches, 1)), batches)

    def _settle_features(self, sheet: Sheet, taken: set[int]) -> None:
        if self.schema.features is None:  # a column without a name is a frame's index, or what a separator leaves
            unused = [own for i, own in enumerate(sheet.names) if i not in taken and not _UNNAMED.fullmatch(own)]
            self.features = [own for own in unused if not has_columns(self.ignored, [own])]
            if not self.features:
                raise InputError(f"{sheet.title} has no columns left to use as features")
            self.features += [
                sheet.names[i] for i in sheet.spare if has_columns(self.schema.with_roles, [sheet.names[i]])
            ]
        else:
            self.features = [own for wanted in self.schema.features for own in sheet.spread(wanted)]
        for own in filter(lambda own: has_columns(self.schema.categorical, [own]), self.features):
            self.categories[own] = Categories(self.dialect, self.schema.categories.get(own))

    def add(self, begun: _Begun, name: str) -> None:
        """Read a file. If no column says which bag a row is in, they are all in the one with this name."""
        sheet, chosen, batches = begun
        self.numbers.grouping, bag = sheet.grouping, self.schema.bag is not None
        self.bag_column = sheet.names[chosen[0]] if bag else self.bag_column
        names, rows = [self.bag_column, *(sheet.names[position] for position in chosen[bag:])], 0
        for own, column in zip(
            [name for name in (*self.features, *self.schema.tags, *self.facts) if name != SOURCE],
            names[1:],
            strict=True,
        ):
            if (unit := sheet.units.get(column)) and self.units.setdefault(own, unit) != unit:
                raise InputError(
                    f"{sheet.title}: {column!r} is in {unit}, but in the training data or an earlier file "
                    f"it was in {self.units[own]}: convert it"
                )
        self.files, numbered = self.files + 1, SOURCE in self.features
        if numbered:
            names.insert(len(self.features), SOURCE)
        for batch in batches:
            if not bag:
                batch = Batch([name, *batch.columns], batch.rows)
            if numbered:
                places = self.files * FILE_STEP + rows + np.arange(len(batch.rows), dtype=np.float64)
                batch.columns.insert(len(self.features), places)
            if len(batch.rows):
                self._add_batch(batch, sheet.title, names, self.features)
            rows += len(batch.rows)
        if not rows:
            raise InputError(f"{sheet.title} has no data rows")
        self.notes.update(sheet.notes)
        self.choices |= sheet.choices | ({"units": self.units} if self.units else {})

    def _add_batch(self, batch: Batch, title: str, names: list[str], features: list[str]) -> None:
        def describe(column: int, at: int) -> str:
            bag = f" (bag {str(batch.columns[0][at].as_py())[:40]!r})" if column and self.schema.bag else ""
            return f"{title}, row {batch.rows[at]}{bag}, column {names[column]!r}"

        def place(column: int) -> Place:
            return Place(asked[column], partial(describe, column))

        def place_of_run(column: int) -> Place:
            return Place(asked[column], lambda run: describe(column, int(starts[run])))

        asked = [self.schema.key, *features, *self.schema.tags, *self.facts]
        readers: list[Names | Numbers] = [
            self.ids,
            *(self.categories.get(name, self.numbers) for name in features),
            *self.tags,
        ]
        of_points = range(1, len(readers))
        readers += self.facts.values()
        of_bags, rows = [0, *range(of_points.stop, len(readers))], len(batch.rows)
        if isinstance(batch.columns[0], str) and len(of_bags) == 1:  # the file is the bag
            starts, lengths, facts = (
                np.zeros(1, np.int64),
                np.array([rows]),
                np.array([[self.ids.code(batch.columns[0])]]),
            )
        else:  # A bag's rows usually follow each other, so its name and labels are read once for each run of rows.
            for column in of_bags:
                cells = batch.columns[column]
                batch.columns[column] = pa.repeat(cells, rows) if isinstance(cells, str) else as_arrow(cells)
                if (
                    self.schema.task is None
                    and self.schema.targets == [asked[column]]
                    and batch.columns[column].type == pa.bool_()
                ):
                    raise NotANumber(f"{place(column)(0)} is true or false", asked[column])
            starts = changes([batch.columns[column] for column in of_bags])
            lengths = np.diff(starts, append=rows)
            facts = np.stack(
                [readers[c].read(take(batch.columns[c], starts), place_of_run(c)) for c in of_bags], dtype=float
            )
        points = [readers[column].read(batch.columns[column], place(column)) for column in of_points]
        for name, own in self.categories.items():  # more than one for each bag, so it cannot be left out as steady
            if len(own.codes) > max(MOST_CATEGORIES, len(self.ids.codes)):
                raise NotANumber(f"{title}: {too_many_categories(name)}", name)

        if not (self.packer.stage(points, rows) and np.abs(facts).max() < LARGEST):
            drop = np.zeros(rows, bool)
            for column, values in zip(of_bags, facts, strict=True):
                drop |= missing_cells(values, place_of_run(column), self.dialect).repeat(lengths)
            for column, values in zip(of_points, points, strict=True):
                allowed = self.schema.gaps is None or asked[column] in [*self.schema.gaps, *self.schema.covariates]
                drop |= missing_cells(values, place(column), self.dialect, allowed)
            self.dropped += int(drop.sum())
            if drop.all():
                return
            self.packer.stage([values[~drop] for values in points], int((~drop).sum()))
            lengths = np.add.reduceat(~drop, starts)
            starts, facts, lengths = starts[lengths > 0], facts[:, lengths > 0], lengths[lengths > 0]

        bags = facts[0].astype(np.int64)
        if len(self.ids.codes) > MOST_BAGS:
            raise InputError(
                f"{title} has more than the limit of {MOST_BAGS} bags: is {names[0]!r} the right bag column?"
            )
        if (short := len(self.ids.codes) - self.per_bag.shape[1]) > 0:
            self.per_bag = np.pad(self.per_bag, ((0, 0), (0, short + self.per_bag.shape[1])), constant_values=np.nan)
        for column, known, values in zip(of_bags[1:], self.per_bag, facts[1:], strict=True):
            if (run := _first_conflict(known, bags, values)) is not None:
                reader, earlier = readers[column], known[bags[run]]
                raise InputError(
                    f"{place_of_run(column)(run)} is {batch.columns[column][starts[run]]}, but the bag's earlier rows "
                    f"have {list(reader.codes)[int(earlier)] if isinstance(reader, Names) else earlier}: "
                    "a bag has one value of this column, so mend the cell or give the bags different names"
                )
        self.packer.keep(bags, lengths)

    def finish(self, title: str) -> Table:
        self.numbers.finish()
        present, names, features = np.flatnonzero(self.packer.sizes), list(self.ids.codes), self.features
        if not len(present):
            raise InputError(f"{title} has no data rows without a missing value")
        if len(present) < len(names):
            log.warning("%s: %d bags have no rows left", title, len(names) - len(present))
        ids, bags = [names[code] for code in present], self.packer.finish()
        if count := len(features) - (SOURCE in features):
            refuse_totals(bags, ids, count, title)
        if self.schema.features is None:
            numeric = [name if not has_columns(self.schema.with_roles, [name]) else None for name in features]
            refuse_row_numbers(bags, numeric, title, self.dialect.option("features"))
        facts = {
            name: np.array(list(reader.codes))[values.astype(int)] if isinstance(reader, Names) else values
            for (name, reader), values in zip(self.facts.items(), self.per_bag[:, present], strict=True)
        }
        categories = {name: list(own.codes) for name, own in self.categories.items()}
        notes = [
            note + f" in {count} of {self.files} files" * (count < self.files)
            for note, count in sorted(self.notes.items())
        ]
        return Table(title, bags, ids, facts, self.bag_column, features, self.dropped, categories, notes, self.choices)


def _first_conflict(known: Floats, bags: Integers, values: Floats) -> int | None:
    """Record each bag's first value in ``known``, and return the position of the first value that differs from it."""
    new = np.flatnonzero(np.isnan(known[bags]))[::-1]
    known[bags[new]] = values[new]
    differs = known[bags] != values
    return int(differs.argmax()) if differs.any() else None
