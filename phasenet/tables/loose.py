"""Reading bags that come as arrays, or as a data frame each."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from phasenet.errors import InputError, NotANumber
from phasenet.ops.bags import Bags, as_bags
from phasenet.ops.tensors import as_array, on_host
from phasenet.schema import Schema, arrange, column_names, default_names
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect

__all__ = ["read_loose"]


def _cells(source: Any, names: list[str]) -> tuple[np.ndarray[Any, Any], list[int]]:
    """Return every bag's cells as objects, one bag after another, and the bags' sizes."""
    parts: list[Any] = []
    for i, bag in enumerate(source):
        bag = arrange(bag, own, names, f"bag {i}") if (own := column_names(bag)) else bag
        parts.append(np.ma.asarray(as_array(on_host(bag)), object).filled(np.nan))
        if parts[-1].shape[1:] != (len(names),):
            raise InputError(f"bag {i} must have shape (points, {len(names)}), but got {parts[-1].shape}")
    return np.concatenate(parts), [len(part) for part in parts]


def _parsed(source: Any, schema: Schema) -> tuple[Bags, Schema]:
    """Read the cells as a table's are read, for categories and for a data frame's own marks of a gap."""
    import pyarrow as pa

    from phasenet.tables.cells import Categories, Numbers, Place, is_words

    (cells, sizes), dialect = _cells(source, schema.names), Dialect.of(missing=schema.missing, decimal="point")
    layout, columns = Bags.from_sizes(torch.zeros(len(cells), 1), sizes), []
    categories: dict[str, list[str]] = {}
    for name, own in zip(schema.names, cells.T, strict=True):
        place = Place(name, lambda row, name=name: f"column {name!r} of bag {layout.locate(row)[0]}")  # type: ignore[misc]
        try:
            values = pa.array(own, from_pandas=True)
        except pa.ArrowException:
            raise InputError(f"the column {name!r} holds values of several kinds: write them all alike") from None
        found = (
            schema.gaps is None
            and pa.types.is_string(values.type)
            and is_words(values.unique().drop_null().to_pylist())
        )
        reader = (
            Categories(dialect, schema.categories.get(name))
            if found or name in schema.categorical
            else Numbers(dialect)
        )
        columns.append(reader.read(values, place))
        categories |= {name: list(reader.codes)} if isinstance(reader, Categories) else {}
    bags = Bags.from_sizes(np.stack(columns, 1), sizes, getattr(source, "weights", None), gaps=True)
    return bags, replace(schema, categorical=list(categories), categories=categories).settled(schema.names)


def read_loose(source: Any, schema: Schema) -> Dataset:
    """See :func:`phasenet.tables.reader.read`."""
    names = schema.names
    try:
        bags = (
            None if schema.categorical else as_bags(source, None if names == default_names(len(names)) else names, True)
        )
    except NotANumber:
        bags = None
    if bags is None:
        bags, schema = _parsed(source, schema)
    elif bags.num_features != len(names):
        raise InputError(
            f"the bags have {bags.num_features} features, but the model takes {len(names)}: {', '.join(names)}"
        )
    elif schema.missing:
        bags = bags.with_points(
            bags.points.masked_fill(torch.isin(bags.points, bags.points.new_tensor(schema.missing)), torch.nan)
        )
    return Dataset("arrays", schema, bags, np.empty((len(bags), 0)), [])
