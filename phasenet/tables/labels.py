"""Giving a table's bags their labels, covariates, groups and parts of the split."""

import logging
from collections import Counter
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phasenet.errors import InputError, NotANumber
from phasenet.schema import Schema, column_names, find_column
from phasenet.tables.cache import Table
from phasenet.tables.cells import Categories, Place, is_words
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import find_files, open_sheet
from phasenet.tables.packing import with_columns
from phasenet.tables.rows import gather
from phasenet.tables.sheet import has_columns

__all__ = ["read_labelled"]

FEW_CODES = 10
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validation"], "validation"
)

log = logging.getLogger(__name__)


def _listed_covariates(labels: Any, schema: Schema, dialect: Dialect) -> list[str]:
    wanted = [schema.key, *schema.per_bag, *schema.covariates]
    if schema.covariates and (names := column_names(labels)) is None:
        with open_sheet(find_files(labels)[0], wanted, dialect) as sheet:
            names = sheet.names
    return [name for name in schema.covariates if has_columns(names or [], [name])]


def _joined(source: Any, schema: Schema, dialect: Dialect, labels: Any) -> Table:
    """Return the points with each bag's facts, from the same table or from a second one that may list other bags."""
    if labels is None:
        return gather(source, schema, dialect)
    second = replace(dialect, separator=None, header=None, part=None, remembered={})
    covariates = _listed_covariates(labels, schema, second)
    features = schema.features and [name for name in schema.features if not has_columns(covariates, [name])]
    # A gap or a new category matters only in a bag that is used, so those are checked after the join.
    listed = gather(
        labels, replace(schema, bag=schema.key, features=covariates, tags=[], gaps=None, categories={}), second
    )
    table = gather(source, replace(schema.inputs, features=features), dialect, schema.per_bag + covariates, labels)
    rows = {name: row for row, name in enumerate(listed.ids)}
    if schema.bag is None:  # people list files with their endings, too
        rows = {name.removesuffix(".gz").rpartition(".")[0]: row for name, row in rows.items()} | rows
    if absent := [name for name in table.ids if name not in rows]:
        raise InputError(
            f"{listed.title} has no row for {len(absent)} of the bags, such as {absent[0]!r} (its own look like "
            f"{listed.ids[0]!r}): add them, or write the names alike"
        )
    index = [rows[name] for name in table.ids]
    for column in listed.bags.unsteady().any(0).nonzero()[:1, 0].tolist() if covariates else []:
        raise InputError(f"{listed.title} gives a bag two values of {covariates[column]!r}: keep one row for each bag")
    values, categories = listed.bags.points[listed.bags.offsets[index]].numpy(), dict(table.categories)
    for name, written in listed.categories.items():
        codes, reader = values[:, covariates.index(name)], Categories(dialect, schema.categories.get(name))
        cells = pa.array(written, pa.string()).take(pa.array(codes, from_pandas=True).cast(pa.int64()))
        codes[:] = reader.read(cells, Place(name, lambda _, name=name: f"in {listed.title}, {name!r}"))  # type: ignore[misc]
        categories[name] = list(reader.codes)
    names = table.features + covariates
    asked = schema.names if covariates and len(schema.names) == len(names) else names
    bags = (
        with_columns(table.bags, [find_column(name, names, table.title) for name in asked], values)
        if covariates
        else table.bags
    )
    facts = {name: own[index] for name, own in listed.facts.items()}
    return replace(table, bags=bags, facts=facts, features=asked, categories=categories)


def _with_task(source: Any, schema: Schema, dialect: Dialect, labels: Any) -> tuple[Table, Schema]:
    """Unless the task is set, labels are classes if they are 0 and 1, or if none is a number.

    One bad cell must not change the task.
    """
    undecided, classify = (
        schema.task is None and len(schema.targets) == 1,
        replace(schema, targets=schema.targets[:1], task="classification"),
    )
    try:
        table = _joined(source, schema, dialect, labels)
    except NotANumber as error:
        if not undecided or schema.targets != [error.column]:
            raise
        table = _joined(source, classify, dialect, labels)
        names = set(table.facts[error.column])
        if not is_words(names, max(FEW_CODES, len(table.ids) / 2)):
            raise InputError(f"{error}. If the labels are classes, set dataset.task=classification") from None
        return table, classify
    if undecided:
        codes = np.unique(table.facts[schema.targets[0]])
        if codes.tolist() == [0, 1]:
            flags = {schema.targets[0]: table.facts[schema.targets[0]].astype(int).astype(str)}
            return replace(table, facts=table.facts | flags), classify
        if 1 < len(codes) <= min(FEW_CODES, len(table.ids) / 2) and not (codes % 1).any():
            raise InputError(
                f"the label {schema.targets[0]!r} is always one of {', '.join(f'{code:g}' for code in codes)}, which "
                "could be codes or amounts: set dataset.task=classification or dataset.task=regression"
            )
    return table, replace(schema, task=schema.task or "regression") if schema.targets else schema


def _steady(table: Table, schema: Schema) -> list[str]:
    """Return the columns that nobody named, and that are constant within every bag."""
    named = [*schema.names, *schema.with_roles, *schema.absolute]
    steady = np.array([schema.features is None and not has_columns(named, [name]) for name in table.features])
    for block in chain([table.bags[:2]], table.bags.blocks()):  # the first bags usually settle it
        if not steady.any():
            break
        steady &= ~block.unsteady().any(0).numpy()
    return list(compress(table.features, steady))


def _for_fit(source: Any, schema: Schema, dialect: Dialect, labels: Any) -> tuple[Table, Schema]:
    """Leave out the steady columns, and take those of a few words for categories."""
    texts: dict[str, NotANumber] = {}
    while True:
        try:
            table, found = _with_task(
                source, replace(schema, categorical=[*schema.categorical, *texts]), dialect, labels
            )
            break
        except NotANumber as error:
            numeric = [*schema.targets, *schema.errors, *schema.errors.values(), *schema.absolute, schema.weight or ""]
            if has_columns([*numeric, *schema.categorical, *texts], [error.column]):
                raise texts.get(error.column, error) from None
            texts[error.column] = error
    left_out = _steady(table, schema)
    for name, fault in texts.items():
        if name not in left_out and not is_words(table.categories[name]):
            raise NotANumber(f"{fault}. If it holds categories, name it in {dialect.option('categorical')}", name)
    kept = [name for name in table.features if name not in left_out]
    if not kept:
        raise InputError(
            f"every column of {table.title} is constant within each bag: check the bag column, or name the "
            f"columns to use in {dialect.option('features')}"
        )
    if left_out:
        log.warning("%s: left out %s, as constant within every bag", table.title, ", ".join(left_out))
    categories = {name: own for name, own in table.categories.items() if name not in left_out}
    bags = with_columns(table.bags, [i for i, name in enumerate(table.features) if name not in left_out])
    found = replace(found, left_out=left_out, categorical=[name for name in found.categorical if name not in left_out])
    return replace(table, bags=bags, features=kept, categories=categories), found


def _assigned(table: Table, column: str, group: str | None) -> NDArray[np.str_]:
    parts = table.facts[column].astype(str).tolist()
    for bag, part in zip(table.ids, parts, strict=True):
        if part.casefold() not in _PARTS:
            raise InputError(f"column {column!r} is {part!r} for bag {bag!r}, but must be train, validation or test")
    assigned = [_PARTS[part.casefold()] for part in parts]
    if group and len(set(zip(groups := table.facts[group].tolist(), assigned, strict=True))) > len(set(groups)):
        raise InputError(f"column {column!r} puts bags of one {group!r} in different parts")
    return np.array(assigned)


def read_labelled(source: Any, schema: Schema, dialect: Dialect, labels: Any) -> Dataset:
    """See :func:`phasenet.tables.reader.read`."""
    dialect = replace(dialect, missing=list(dict.fromkeys(dialect.missing + schema.missing)), remembered=schema.reading)
    if schema.features is not None:
        added = [name for name in schema.with_roles if not has_columns(schema.features, [name])]
        schema = replace(schema, features=schema.features + added)
    table, found = (_for_fit if schema.gaps is None else _with_task)(source, schema, dialect, labels)
    targets, classes = np.array([table.facts[name] for name in schema.targets]).reshape(-1, len(table.ids)).T, []
    if found.task == "classification":
        names, numbers = np.unique(targets[:, 0], return_inverse=True)
        classes, targets = names.tolist(), numbers[:, None]
        spellings = Counter(name.casefold() for name in classes)
        if alike := [name for name in classes if spellings[name.casefold()] > 1]:
            raise InputError(
                f"{table.title}: the classes {alike} differ only in letter case: write them alike, or rename them"
            )
    found = replace(found, bag=schema.bag and table.bag, missing=dialect.missing, classes=classes)
    found = replace(found, categories=table.categories, reading=table.choices).settled(table.features)
    dataset = Dataset(
        "table",
        found,
        table.bags,
        np.ascontiguousarray(targets, float),
        table.ids,
        table.facts[schema.group] if schema.group else None,
        _assigned(table, schema.split, schema.group) if schema.split else None,
        note=f"Read from {table.title}."
        + f" {table.dropped} rows with a missing value were dropped." * bool(table.dropped),
        applied=table.notes,
        unnamed=found.measured if schema.features is None else [],
    )
    return dataset.matching(schema) if schema.classes else dataset
