"""A data set from a long table, with a row for each point."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from phasenet.datasets.dataset import Dataset
from phasenet.errors import InputError
from phasenet.options import Options, defaults
from phasenet.schema import Schema
from phasenet.tables import Columns, ReadOptions, read_table

__all__ = ["load_table"]


@dataclass(frozen=True)
class _Roles(Options):
    section: ClassVar[str] = "dataset."
    path: str
    bag: str
    target: list[str]
    features: list[str] | None = None
    absolute: list[str] = field(default_factory=list)
    group: str | None = None


def load_table(**options: Any) -> Dataset:
    """Read a labelled file. The options are those of ``configs/dataset/table.yaml``."""
    options = {**defaults("reading"), **{name: value for name, value in options.items() if value is not None}}
    reading, roles = ReadOptions.take(options), _Roles.parse(options)
    if not roles.target:
        raise InputError("dataset.target must name at least one column")
    table = read_table(
        roles.path, Columns(roles.bag, roles.features, roles.target, [roles.group] if roles.group else []), reading
    )
    return Dataset(
        name="table",
        schema=Schema(table.features, roles.target, table.bag_column, roles.absolute),
        bags=table.bags,
        targets=table.numbers,
        ids=table.ids,
        groups=np.unique(table.texts[:, 0], return_inverse=True)[1] if roles.group else None,
        note=f"Read from {roles.path}."
        + (f" {table.dropped} rows with a missing value were dropped." if table.dropped else ""),
    )
