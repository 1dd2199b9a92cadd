"""Single-cell data, in an ``.h5ad`` file or an ``AnnData``: the columns of ``obs``, and one matrix of features."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError, needed
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.columns import Lazy, array_sheet
from phasenet.tables.sheet import Sheet

__all__ = ["anndata_sheet", "open_h5ad"]


def _sheet(
    title: str, obs: Any, genes: Any, matrices: dict[str, Any], load: Callable[[Any], Any], dialect: Dialect
) -> Sheet:
    part = dialect.chosen("part") or "X"
    found = [name for name in matrices if part in (name, name.partition("/")[2])]
    if len(found) != 1:
        raise InputError(
            f"{title} has no one matrix {part!r}: set {dialect.option('part')} to one of {', '.join(matrices)}"
        )
    matrix, name = load(matrices[found[0]]), found[0].rpartition("/")[2]
    if hasattr(matrix, "columns"):
        matrix, names = matrix.to_numpy(), list(matrix.columns)
    elif found[0].startswith("obsm/"):
        names = [f"{name}_{i}" for i in range(matrix.shape[1])]
    else:
        names = list(genes)
    if getattr(matrix, "format", None) == "csc":  # every slice of its rows would read all of it
        matrix = (matrix.to_memory() if hasattr(matrix, "to_memory") else matrix).tocsr()

    def column(item: Any) -> Lazy:
        values = cache(lambda: pa.array(load(item), from_pandas=True))
        return Lazy(matrix.shape[:1], lambda rows: values()[rows])

    arrays = {"\0matrix": matrix, **{str(key): column(item) for key, item in obs.items()}}
    sheet = array_sheet(title, arrays, {"\0matrix": [str(own) for own in names]})
    notes = {f"the features are from {found[0]}"}
    return replace(sheet, spare=range(len(names), len(sheet.names)), notes=notes, choices={"part": found[0]})


def anndata_sheet(data: Any, dialect: Dialect) -> Sheet:
    """Open an ``AnnData``. The option ``part`` names a layer or an entry of ``obsm`` to take in place of ``X``."""
    matrices = {"X": data.X} if data.X is not None else {}
    matrices |= {
        f"{kind}/{name}": own for kind in ("layers", "obsm") for name, own in getattr(data, kind).items() if name
    }
    return _sheet(
        "the AnnData",
        data.obs,
        data.var_names,
        matrices,
        lambda own: np.asarray(own) if isinstance(own, np.ndarray) else own,
        dialect,
    )


def open_h5ad(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a file, whose matrix is streamed unless it is stored by columns."""
    import h5py

    io, file = needed("anndata.io", "cyto"), held.enter_context(h5py.File(path, "r"))

    def load(item: Any) -> Any:
        if isinstance(item, h5py.Dataset) and item.ndim == 2:
            return item
        return io.sparse_dataset(item) if "shape" in item.attrs else io.read_elem(item)

    if not all(name in file and file[name].attrs.get("encoding-version", "") >= "0.2" for name in ("obs", "var")):
        raise ValueError(
            "it is not in the layout of anndata 0.8 or later. If it is older, load and save it with anndata"
        )
    matrices = {"X": file["X"]} if "X" in file else {}
    matrices |= {f"{kind}/{name}": own for kind in ("layers", "obsm") for name, own in file.get(kind, {}).items()}
    obs = {name: file["obs"][name] for name in file["obs"].attrs["column-order"]}
    return _sheet(str(path), obs, io.read_elem(file["var"]).index, matrices, load, dialect)
