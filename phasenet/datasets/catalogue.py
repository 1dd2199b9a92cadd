"""The data sets that can be asked for by name."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.datasets.aerosol import load_aerosol
from phasenet.datasets.aerosol_sim import simulate_aerosol
from phasenet.datasets.dark_matter import simulate_clusters
from phasenet.datasets.splits import Split, SplitOptions, split_dataset
from phasenet.errors import InputError
from phasenet.options import checked, defaults
from phasenet.schema import Schema
from phasenet.system.files import DATA
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import find_files
from phasenet.tables.impostors import refuse_suspect_labels
from phasenet.tables.reader import is_table, read

__all__ = ["load_dataset", "load_split"]


def _table(path: Any = None, target: Any = None, bag: str | None = None, labels: Any = None, **options: Any) -> Dataset:
    options = {**defaults("reading"), **{name: value for name, value in options.items() if value is not None}}
    dialect = Dialect.under("dataset.", options)
    for name in options.keys() - defaults("dataset/table").keys():
        raise InputError(f"unknown option dataset.{name}")
    if not is_table(path):
        raise InputError(f"dataset.path is {'not set' if path is None else 'neither a path nor a data frame'}")
    if not checked("dataset.target", target, list[str] | None):
        raise InputError("dataset.target is not set: name the label's column")
    if bag is None and not (isinstance(path, str | Path) and len(find_files(path)) > 1):
        raise InputError(
            "dataset.bag is not set: name the column that says which bag a row is in. "
            "For an array of bags × points × features, that is dataset.bag=bag"
        )
    return read(path, Schema.parse({**options, "bag": bag, "targets": target, "gaps": None}), dialect, labels)


def _gama(target: str | list[str], features: list[str], absolute: list[str]) -> Dataset:
    path = DATA / "gama_groups" / "members.csv"
    dataset = _table(path, target, "group", features=features, absolute=absolute, task="regression", separator=",")
    note = "Observed GAMA G3C v10 groups: Robotham et al. 2011, Driver et al. 2022."
    if "log_mass" in dataset.schema.targets:
        note += " log_mass is a dynamical mass computed from these same members, not an independent measurement."
    return replace(dataset, name="gama", note=note)


def _dark_matter(num_clusters: int, interlopers: float, seed: int, **table: Any) -> Dataset:
    if table["path"] is not None:
        return replace(_table(**{"task": "regression", **table}), name="dark_matter")
    for name, value in table.items():
        if value != {**defaults("reading"), **defaults("dataset/dark_matter")}.get(name):
            raise InputError(f"dataset.{name} describes a catalogue of your own, so it needs dataset.path")
    return simulate_clusters(num_clusters, interlopers, seed)


_LOADERS: dict[str, Callable[..., Dataset]] = {
    "gama": _gama,
    "aerosol": load_aerosol,
    "aerosol_sim": simulate_aerosol,
    "dark_matter": _dark_matter,
    "table": _table,
}


def _with_defaults(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if name not in _LOADERS:
        raise InputError(f"unknown data set {name!r}: the data sets are {', '.join(_LOADERS)}")
    config = {**defaults("splitting"), **defaults(f"dataset/{name}"), **options}
    return {key: value for key, value in config.items() if key not in ("name", "defaults", "training_noise")}


def _recipe(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return plain options that find the same bags from any folder, or none if they came from a data frame."""
    recipe = {"name": name, **options}
    for key in ("path", "labels"):
        if isinstance(recipe.get(key), str | Path):
            recipe[key] = str(Path(recipe[key]).expanduser().absolute())
        elif recipe.get(key) is not None:
            return {}
    return json.loads(json.dumps(recipe, default=lambda value: np.asarray(value).tolist()))


def load_dataset(name: str, **options: Any) -> Dataset:
    """Load a data set. The options, and their defaults, are those of its file in ``configs/dataset``."""
    options = _with_defaults(name, options)
    recipe = _recipe(name, options)
    SplitOptions.take(options)
    try:
        inspect.signature(_LOADERS[name]).bind(**options)
    except TypeError as error:
        raise InputError(f"unknown option for dataset={name}: {error}") from None
    dataset = replace(_LOADERS[name](**options), options=recipe)
    refuse_suspect_labels(dataset)
    return dataset


def load_split(name: str, **options: Any) -> Split:
    """Load a data set and split it, as ``train`` does with the same options."""
    return split_dataset(load_dataset(name, **options), SplitOptions.take(_with_defaults(name, options)))
