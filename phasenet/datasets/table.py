"""A data set from a user's table, with a row for each point."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from phasenet.datasets.dataset import Dataset
from phasenet.errors import InputError
from phasenet.options import Options, defaults
from phasenet.schema import Schema
from phasenet.tables import Columns, ReadOptions, Table, read_bag_values, read_table
from phasenet.tables.cells import NotANumber
from phasenet.tables.formats import find_files
from phasenet.tensors import Floats

__all__ = ["load_table"]

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "validation"], "validation"
)


@dataclass(frozen=True)
class _Roles(Options):
    section: ClassVar[str] = "dataset."
    path: Any
    target: list[str]
    bag: str | None = None
    task: Literal["regression", "classification"] | None = None
    features: list[str] | None = None
    absolute: list[str] = field(default_factory=list)
    labels: Any = None
    group: str | None = None
    split: str | None = None


def _read(roles: _Roles, reading: ReadOptions, classify: bool) -> tuple[Table, Floats, NDArray[np.str_]]:
    """Return the points, and each bag's numeric targets and its texts: any class, group and part, in that order."""
    texts = [*(roles.target if classify else []), *filter(None, (roles.group, roles.split))]
    numbers = [] if classify else roles.target
    if roles.labels is None:
        table = read_table(roles.path, Columns(roles.bag, roles.features, numbers, texts, classes=classify), reading)
        return table, table.numbers, table.texts
    table = read_table(roles.path, Columns(roles.bag, roles.features, ignored=numbers + texts), reading)
    return table, *read_bag_values(
        roles.labels, table.ids, Columns(table.bag_column, [], numbers, texts, classes=classify), reading
    )


def _read_any_task(roles: _Roles, reading: ReadOptions) -> tuple[bool, Table, Floats, NDArray[np.str_]]:
    """Unless the task is set, labels are classes only if none is a number: one bad cell must not change the task."""
    if roles.task is not None or len(roles.target) > 1:
        if roles.task == "classification" and len(roles.target) > 1:
            raise InputError("classification takes one dataset.target")
        return roles.task == "classification", *_read(roles, reading, roles.task == "classification")
    try:
        return False, *_read(roles, reading, False)
    except NotANumber as error:
        # If the cell is a feature's and not a label's, this raises the same error.
        table, numbers, texts = _read(roles, reading, True)
        labels = set(texts[:, 0])
        if any(re.match(r"\W*\d", label) for label in labels) or len(labels) > max(10, len(texts) / 2):
            raise InputError(f"{error}. If the labels are classes, set dataset.task=classification") from None
        return True, table, numbers, texts


def load_table(**options: Any) -> Dataset:
    """Read a labelled file or data frame. The options are those of ``configs/dataset/table.yaml``."""
    options = {**defaults("reading"), **{name: value for name, value in options.items() if value is not None}}
    reading, roles = ReadOptions.take(options), _Roles.parse(options)
    if not roles.target:
        raise InputError("dataset.target must name at least one column")
    if roles.bag is None and not (isinstance(roles.path, str | Path) and len(find_files(roles.path)) > 1):
        raise InputError(
            "dataset.bag is not set: name the column that says which bag a row is in. "
            "For an array of bags × points × features, that is dataset.bag=bag"
        )
    classify, table, targets, texts = _read_any_task(roles, reading)
    columns, classes, assigned = iter(texts.T), [], None
    if classify:
        names, numbers = np.unique(next(columns), return_inverse=True)
        classes, targets = names.tolist(), numbers[:, None].astype(float)
        if alike := [name for name in classes if [other.casefold() for other in classes].count(name.casefold()) > 1]:
            raise InputError(
                f"{table.title}: the classes {alike} differ only in letter case: write them alike, or rename them"
            )
    groups = np.unique(next(columns), return_inverse=True)[1] if roles.group else None
    if roles.split:
        parts = next(columns).tolist()
        for bag, part in zip(table.ids, parts, strict=True):
            if part.casefold() not in _PARTS:
                raise InputError(
                    f"column {roles.split!r} is {part!r} for bag {bag!r}, but must be train, validation or test"
                )
        assigned = np.array([_PARTS[part.casefold()] for part in parts])
        if groups is not None and len(set(zip(groups.tolist(), assigned.tolist(), strict=True))) > groups.max() + 1:
            raise InputError(f"column {roles.split!r} puts bags of one {roles.group!r} in different parts")
    dropped = f" {table.dropped} rows with a missing value were dropped." if table.dropped else ""
    schema = Schema(table.features, roles.target, table.bag_column, roles.absolute, classes)
    return Dataset(
        "table", schema, table.bags, targets, table.ids, groups, assigned, note=f"Read from {table.title}.{dropped}"
    )
