"""Giving a table's bags their labels, groups and parts of the split."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasenet.errors import InputError, NotANumber
from phasenet.schema import Schema
from phasenet.tables.cache import Table
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect
from phasenet.tables.rows import gather

__all__ = ["read_labelled"]

FEW_CODES = 10
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validation"], "validation"
)


def _joined(source: Any, schema: Schema, dialect: Dialect, labels: Any) -> Table:
    """Return the points with each bag's facts, from the same table or from a second one that may list other bags."""
    if labels is None:
        return gather(source, schema, dialect)
    table = gather(source, schema.inputs, dialect, schema.per_bag)
    columns = replace(schema, bag=table.bag, features=[], tags=[])
    listed = gather(labels, columns, replace(dialect, separator=None, header=True, part=None))
    rows = {name: row for row, name in enumerate(listed.ids)}
    if schema.bag is None:  # people list files with their endings, too
        rows = {name.removesuffix(".gz").rpartition(".")[0]: row for name, row in rows.items()} | rows
    if absent := [name for name in table.ids if name not in rows]:
        raise InputError(
            f"{listed.title} has no row for {len(absent)} of the bags, such as {absent[0]!r} (its own look like "
            f"{listed.ids[0]!r}): add them, or write the names alike"
        )
    index = [rows[name] for name in table.ids]
    return replace(table, facts={name: values[index] for name, values in listed.facts.items()})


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
        if any(re.match(r"\W*\d", name) for name in names) or len(names) > max(FEW_CODES, len(table.ids) / 2):
            raise InputError(f"{error}. If the labels are classes, set dataset.task=classification") from None
        return table, classify
    if undecided:
        codes = np.unique(table.facts[schema.targets[0]])
        if codes.tolist() == [0, 1]:
            return _joined(source, classify, dialect, labels), classify
        if 1 < len(codes) <= min(FEW_CODES, len(table.ids) / 2) and not (codes % 1).any():
            raise InputError(
                f"the label {schema.targets[0]!r} is always one of {', '.join(f'{code:g}' for code in codes)}, which "
                "could be codes or amounts: set dataset.task=classification or dataset.task=regression"
            )
    return table, replace(schema, task=schema.task or "regression") if schema.targets else schema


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
    dialect = replace(dialect, missing=list(dict.fromkeys(dialect.missing + schema.missing)))
    table, found = _with_task(source, schema, dialect, labels)
    targets, classes = np.array([table.facts[name] for name in schema.targets]).reshape(-1, len(table.ids)).T, []
    if found.task == "classification":
        names, numbers = np.unique(targets[:, 0], return_inverse=True)
        classes, targets = names.tolist(), numbers[:, None]
        spellings = Counter(name.casefold() for name in classes)
        if alike := [name for name in classes if spellings[name.casefold()] > 1]:
            raise InputError(
                f"{table.title}: the classes {alike} differ only in letter case: write them alike, or rename them"
            )
    found = replace(
        found, features=table.features, bag=schema.bag and table.bag, missing=dialect.missing, classes=classes
    )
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
    )
    return dataset.matching(schema) if schema.classes else dataset
