"""From the arguments of an estimator's ``fit`` to a data set."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasenet.errors import InputError
from phasenet.estimators.base import frame_names
from phasenet.ops.bags import as_bags
from phasenet.ops.tensors import Floats, Integers, on_host
from phasenet.options import checked
from phasenet.schema import Schema, column_names, default_names
from phasenet.tables.dataset import Dataset
from phasenet.tables.reader import is_table, read

__all__ = ["distinct", "labels_of", "read_for_fit", "target_names"]


def read_for_fit(X: Any, roles: Schema, absolute: Any, labelled: bool) -> Dataset:
    """Read ``X``, with its own labels if asked. ``absolute`` holds features' names or positions."""
    if isinstance(X, Dataset):
        dataset = X if roles.features is None else read(X, replace(X.schema, features=roles.features, absolute=[]))
    elif labelled and not (is_table(X) and roles.targets):
        raise InputError("there are no labels: pass y or, for a table with a row for each point, set target=COLUMN")
    elif is_table(X):
        dataset = read(X, roles)
    else:
        bags = as_bags(X).detach()
        count = bags.num_features
        names = roles.features or frame_names(X) or default_names(count)
        if len(set(names)) != len(names) or len(names) != count:
            raise InputError(f"feature_names must be {count} different names, but got {names}")
        dataset = Dataset("arrays", replace(roles, features=names), bags, np.empty((len(bags), 0)), [])
    names, folded = dataset.schema.names, []
    for feature in checked("absolute", absolute, list[Any]):
        if not isinstance(feature, str) and not 0 <= checked("absolute", feature, int) < len(names):
            raise InputError(f"absolute must hold names, or positions from 0 to {len(names) - 1}, but got {feature}")
        folded.append(feature if isinstance(feature, str) else names[feature])
    inherited = [name for name in X.schema.absolute if name in names] if isinstance(X, Dataset) else []
    return replace(dataset, schema=replace(dataset.schema, absolute=folded or inherited))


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
    cells = np.asarray(values, object).ravel()
    if np.shape(values) not in ((count,), (count, 1)):
        raise InputError(f"{what} must have a value for each of the {count} bags, but has shape {np.shape(values)}")
    for bag, (cell, masked) in enumerate(
        zip(cells, np.ma.getmaskarray(np.ma.asarray(values, object)).ravel(), strict=True)
    ):
        if masked or (not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")):
            raise InputError(f"{what} has no value for bag {bag}")
    return np.unique(np.array(cells.tolist()), return_inverse=True)
