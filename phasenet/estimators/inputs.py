"""From the arguments of an estimator's ``fit`` to a data set."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasenet.errors import InputError
from phasenet.estimators.base import frame_names
from phasenet.ops.bags import Bags, as_bags
from phasenet.ops.tensors import Floats, Integers, on_host
from phasenet.options import checked
from phasenet.schema import Schema, column_names, composed, default_names, find_column
from phasenet.tables.dataset import Dataset
from phasenet.tables.reader import is_table, read

__all__ = ["distinct", "labels_of", "read_for_fit", "target_names"]


def _declared(roles: Schema, given: dict[str, Any], names: list[str] | None) -> Schema:
    """Return a schema with the roles that are given, by the features' names or by their positions among ``names``."""

    def named(role: str, feature: Any) -> str:
        if isinstance(feature, str):
            return feature
        if names is None:
            raise InputError(f"{role} must name a table's columns. To give their positions, set feature_names")
        if not 0 <= checked(role, feature, int) < len(names):
            raise InputError(f"{role} must hold names, or positions from 0 to {len(names) - 1}, but got {feature}")
        return names[feature]

    found: dict[str, Any] = {}
    for role, value in given.items():
        if role == "weight":
            found[role] = None if value is None else named(role, value)
        elif role == "errors":
            pairs = checked(role, value, dict[Any, Any] | None) or {}
            found[role] = {named(role, feature): named(role, error) for feature, error in pairs.items()}
        else:
            found[role] = [named(role, feature) for feature in checked(role, value, list[Any] | None) or []]
    return replace(roles, **{role: value for role, value in found.items() if value})


def read_for_fit(X: Any, roles: Schema, given: dict[str, Any], labelled: bool) -> Dataset:
    """Read ``X``, with its own labels if asked. ``given`` holds the features' roles, by name or position."""
    if isinstance(X, Dataset):
        names = [X.schema.names[find_column(name, X.schema.names, X.name)] for name in roles.features or X.schema.names]
        schema = _declared(replace(X.schema, absolute=[*filter(names.__contains__, X.schema.absolute)]), given, names)
        schema = replace(schema, gaps=None).settled(list(dict.fromkeys(names + X.schema.with_roles)))
        return replace(read(X, schema), unnamed=[] if roles.features else X.unnamed)
    if labelled and not (is_table(X) and roles.targets):
        raise InputError("there are no labels: pass y or, for a table with a row for each point, set target=COLUMN")
    if is_table(X):  # positions in absolute are among the features that are found
        words = [name for name in checked("absolute", given["absolute"], list[Any]) if isinstance(name, str)]
        dataset = read(X, _declared(roles, given | {"absolute": words}, roles.features))
        schema = _declared(dataset.schema, {"absolute": given["absolute"]}, dataset.schema.names)
        return replace(dataset, schema=schema.settled(schema.names))
    X = X if hasattr(X, "__len__") else list(X)
    first = X[0] if isinstance(X, Bags) else next(iter(X), None)
    shape = first.shape if hasattr(first, "shape") else np.asarray(first, object).shape  # type: ignore[union-attr]
    count = shape[1] if len(shape) == 2 else as_bags(X).num_features
    names = roles.features or frame_names(X) or default_names(count)
    if columns := frame_names(X):
        names = names + [
            name for name in _declared(roles, given, names).with_roles if name in set(columns) - set(names)
        ]
    if len(set(names)) != len(names) or (len(names) != count and not columns):
        raise InputError(f"feature_names must be {count} different names, but got {names}")
    dataset = read(X, _declared(roles, given, names).settled(names))
    schema = replace(dataset.schema, targets=roles.targets)
    return replace(dataset, schema=schema, bags=dataset.bags.detach(), unnamed=schema.measured)


def labels_of(dataset: Dataset) -> NDArray[Any]:
    """Return a data set's labels as ``y`` would hold them. Classes that are all written as integers are integers."""
    targets, classes = dataset.targets, dataset.schema.classes
    if not targets.size:
        raise InputError("these bags bring no labels: pass y")
    if not classes:
        return targets if targets.shape[1] > 1 else targets[:, 0]
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes)
    return np.array(classes).astype(int if whole else str)[targets[:, 0].astype(int)]


def target_names(known: list[str], y: Any, labels: Floats) -> list[str]:
    """Return the labels' names: those that are known, or a series' or data frame's own, or else ``y``."""
    default = ["y"] if labels.ndim == 1 else [f"y{i}" for i in range(labels.shape[1])]
    if known and len(known) != len(default):
        raise InputError(f"the targets are {known}, but y has shape {labels.shape}")
    return known or column_names(y) or ([str(y.name)] if getattr(y, "name", None) else default)


def distinct(values: ArrayLike, what: str, count: int) -> tuple[NDArray[Any], Integers]:
    """Return the distinct values of a label for each bag, and each bag's position among them."""
    values = on_host(values)
    cells: Any = np.asarray(values, object).ravel()
    if np.shape(values) not in ((count,), (count, 1)):
        raise InputError(f"{what} must have a value for each of the {count} bags, but has shape {np.shape(values)}")
    for bag, (cell, masked) in enumerate(
        zip(cells, np.ma.getmaskarray(np.ma.asarray(values, object)).ravel(), strict=True)
    ):
        if masked or (not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")):
            raise InputError(f"{what} is {'masked' if masked else 'missing'} for bag {bag}: leave that bag out")
    cells = [composed(cell) if isinstance(cell, str) else cell for cell in cells.tolist()]
    return np.unique(np.array(cells), return_inverse=True)
