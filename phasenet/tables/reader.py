"""The one way from whatever holds bags to a :class:`Dataset`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.errors import InputError
from phasenet.ops.bags import as_bags
from phasenet.schema import Schema, column_names, default_names
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect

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
        labels: A second table, with a row for each bag, that holds the target, group and split columns.
    """
    if isinstance(source, Dataset):
        return source.matching(schema)
    if is_table(source):
        from phasenet.tables.labels import read_labelled  # arrays need no Arrow

        if schema.bag is None and schema.key in (column_names(source) or []):  # several files' rows in one frame
            schema = replace(schema, bag=schema.key)
        return read_labelled(source, schema, dialect or Dialect.of(), labels)
    names = schema.names
    bags = as_bags(source, None if names == default_names(len(names)) else names)
    if bags.num_features != len(names):
        raise InputError(
            f"the bags have {bags.num_features} features, but the model takes {len(names)}: {', '.join(names)}"
        )
    return Dataset("arrays", schema.inputs, bags, np.empty((len(bags), 0)), [])
