"""The one way from whatever holds bags to a :class:`Dataset`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from phasenet.schema import Schema, column_names
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect
from phasenet.tables.loose import read_loose
from phasenet.tables.roles import surveyed

__all__ = ["is_table", "read"]


def is_table(source: Any) -> bool:
    """Return whether a source is a path or a data frame, and so has a row for each point and named columns."""
    return isinstance(source, str | Path) or column_names(source) is not None


def read(source: Any, schema: Schema, dialect: Dialect | None = None, labels: Any = None) -> Dataset:
    """Return a source's bags with the columns that a schema asks for, in its order.

    Whatever is wrong or ambiguous raises an :class:`InputError` that says where.

    Args:
        source: A file, folder, pattern or data frame with a row for each point; a data set; or, without labels,
            ``Bags``, a ``(B, n, d)`` array, or a list of arrays or data frames.
        dialect: How a file is written.
        labels: A second table, with a row for each bag, for the target, group, split and covariates.
    """
    if isinstance(source, Dataset):
        return surveyed(source.matching(schema))
    if is_table(source):
        from phasenet.tables.labels import read_labelled  # arrays need no Arrow

        if schema.bag is None and schema.key in (column_names(source) or []):  # several files' rows in one frame
            schema = replace(schema, bag=schema.key)
        dataset = read_labelled(source, schema, dialect or Dialect.of(), labels)
        return surveyed(dataset) if schema.gaps != {} or schema.with_roles else dataset
    return surveyed(read_loose(source, schema.inputs))
