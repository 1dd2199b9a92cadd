"""The data sets that can be asked for by name."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from phasenet.datasets.aerosol import load_aerosol
from phasenet.datasets.aerosol_sim import simulate_aerosol
from phasenet.datasets.dark_matter import simulate_clusters
from phasenet.datasets.dataset import Dataset
from phasenet.datasets.splits import Split, SplitOptions, split_dataset
from phasenet.datasets.table import load_table
from phasenet.errors import InputError
from phasenet.files import DATA
from phasenet.options import defaults

__all__ = ["load_dataset", "load_split"]


def _gama(target: str | list[str], features: list[str], absolute: list[str]) -> Dataset:
    path = DATA / "gama_groups" / "members.csv"
    dataset = load_table(
        path=str(path),
        separator=",",
        bag="group",
        target=target,
        features=features,
        absolute=absolute,
        task="regression",
    )
    note = "Observed GAMA G3C v10 groups: Robotham et al. 2011, Driver et al. 2022."
    if "log_mass" in dataset.schema.targets:
        note += " log_mass is a dynamical mass computed from these same members, not an independent measurement."
    return replace(dataset, name="gama", note=note)


def _dark_matter(num_clusters: int, interlopers: float, seed: int, **table: Any) -> Dataset:
    if table["path"] is not None:
        return replace(load_table(**table), name="dark_matter")
    for name, value in table.items():
        if value != {**defaults("reading"), **defaults("dataset/dark_matter")}.get(name):
            raise InputError(f"dataset.{name} describes a catalogue of your own, so it needs dataset.path")
    return simulate_clusters(num_clusters, interlopers, seed)


_LOADERS: dict[str, Callable[..., Dataset]] = {
    "gama": _gama,
    "aerosol": load_aerosol,
    "aerosol_sim": simulate_aerosol,
    "dark_matter": _dark_matter,
    "table": load_table,
}


def _with_defaults(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if name not in _LOADERS:
        raise InputError(f"unknown data set {name!r}: the data sets are {', '.join(_LOADERS)}")
    config = {**defaults("splitting"), **defaults(f"dataset/{name}"), **options}
    return {key: value for key, value in config.items() if key not in ("name", "defaults", "training_noise")}


def load_dataset(name: str, **options: Any) -> Dataset:
    """Load a data set. The options, and their defaults, are those of its file in ``configs/dataset``."""
    options = _with_defaults(name, options)
    SplitOptions.take(options)
    try:
        inspect.signature(_LOADERS[name]).bind(**options)
    except TypeError as error:
        raise InputError(f"unknown option for dataset={name}: {error}") from None
    return _LOADERS[name](**options)


def load_split(name: str, **options: Any) -> Split:
    """Load a data set and split it, as ``train`` does with the same options."""
    return split_dataset(load_dataset(name, **options), SplitOptions.take(_with_defaults(name, options)))
