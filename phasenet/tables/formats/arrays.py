"""Files of arrays: NPY, NPZ, MAT and HDF5.

A vector is a column under its own name. A matrix's columns are ``name_0``, ``name_1``, …, or ``0``, ``1``, … if it is
the only array. A table of records keeps its fields' names. An array of bags × points × features gains a column
``bag``, and the other arrays may then have a row for each bag.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError
from phasenet.schema import normalise
from phasenet.tables.dialect import Dialect
from phasenet.tables.sheet import Batch, Sheet, batch_rows

__all__ = ["open_hdf5", "open_mat", "open_numpy"]


@dataclass(frozen=True)
class _Column:
    array: str
    pick: Callable[[Any], Any]


def _to_arrow(values: Any, attributes: Mapping[str, Any]) -> pa.Array:
    """Convert stored values, by netCDF's conventions for missing and packed ones."""
    values = np.asarray(values)
    if values.dtype.kind in "SO":
        return pa.array(
            [
                cell.decode() if isinstance(cell, bytes) else "".join(map(str, np.ravel(cell)))
                for cell in values.tolist()
            ]
        )
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    fills = [
        np.ravel(attributes[name]).astype(values.dtype)
        for name in ("_FillValue", "missing_value")
        if name in attributes
    ]
    missing = np.isin(values, np.concatenate(fills)) if fills else None
    if "scale_factor" in attributes or "add_offset" in attributes:
        values = (
            values * np.float64(np.ravel(attributes.get("scale_factor", 1))[0])
            + np.ravel(attributes.get("add_offset", 0))[0]
        )
    return pa.array(values, mask=missing)


def _sheet(path: Path, arrays: dict[str, Any], dialect: Dialect) -> Sheet:
    arrays = {name: array for name, array in arrays.items() if array.ndim and array.size}
    if dialect.part is not None:
        part = dialect.part.strip("/")
        chosen = {
            name.removeprefix(f"{part}/"): array
            for name, array in arrays.items()
            if part == name or name.startswith(f"{part}/")
        }
        if not chosen:
            raise InputError(f"{path} has no array or group {dialect.part!r}: it has {', '.join(arrays)}")
        arrays = chosen
    if not arrays or any(array.ndim > 3 for array in arrays.values()):
        raise InputError(
            f"{path} must hold arrays of one to three axes: choose one, or a group, with {dialect.option('part')}"
        )
    dense = next((array.shape[:2] for array in arrays.values() if array.ndim == 3), None)

    def per_point(array: Any) -> bool:
        return dense is not None and array.shape[:2] == dense

    names, columns = [], []
    for name, array in arrays.items():
        width = array.shape[2:] if per_point(array) else array.shape[1:]
        prefix = "" if len(arrays) == 1 else f"{name}_"
        if array.dtype.names:
            names += array.dtype.names
            columns += [_Column(name, lambda block, field=field: block[field]) for field in array.dtype.names]  # type: ignore[misc]
        else:
            names += [f"{prefix}{i}" for i in range(width[0])] if width > (1,) else [name]
            count = width[0] if width else 1
            columns += [
                _Column(name, partial(lambda block, i, count: block.reshape(-1, count)[:, i], i=i, count=count))
                for i in range(count)
            ]
    if dense and "bag" not in map(normalise, names):
        arrays, names, columns = (
            {**arrays, "bag": np.arange(dense[0])},
            [*names, "bag"],
            [*columns, _Column("bag", lambda block: block)],
        )

    def batches(chosen: list[int]) -> Iterator[Batch]:
        used = {columns[position].array: arrays[columns[position].array] for position in chosen}
        if len({len(array) for array in used.values()} | ({dense[0]} if dense else set())) > 1:
            shapes = ", ".join(f"{name} {array.shape}" for name, array in used.items())
            raise InputError(f"{path}: the arrays have different numbers of rows ({shapes}): name the features to use")
        repeat, total = dense[1] if dense else 1, len(next(iter(used.values())))
        for start in range(0, total, step := max(1, batch_rows(len(columns)) // repeat)):
            blocks, cells = {name: np.asarray(array[start : start + step]) for name, array in used.items()}, []
            for column in (columns[position] for position in chosen):
                array, values = used[column.array], column.pick(blocks[column.array])
                cells.append(
                    _to_arrow(values if per_point(array) else values.repeat(repeat), getattr(array, "attrs", {}))
                )
            yield Batch(cells, start * repeat + 1 + np.arange(len(cells[0])))

    return Sheet(str(path), list(names), batches)


def open_numpy(path: Path, wanted: Sequence[str], dialect: Dialect) -> Sheet:
    """Open an NPY file, which is streamed, or an NPZ file, which is loaded whole. Neither may hold pickles."""
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = {"0": content}
        else:
            with content:
                arrays = dict(content)
    except ValueError:  # NumPy's own advice is to allow pickles
        raise ValueError("it is damaged, or holds Python objects, which are never loaded") from None
    return _sheet(path, arrays, dialect)


@dataclass
class _Transposed:
    """A dataset of a MAT 7.3 file, which stores its axes in reverse."""

    stored: Any

    def __post_init__(self) -> None:
        self.shape = self.stored.shape[::-1]
        self.row_vector = len(self.shape) == 2 and self.shape[0] == 1
        self.shape = self.shape[1:] if self.row_vector else self.shape
        self.ndim, self.size, self.dtype = len(self.shape), self.stored.size, self.stored.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        return self.stored[rows, 0] if self.row_vector else self.stored[..., rows].T


def _datasets(path: Path) -> dict[str, Any]:
    import h5py

    found: dict[str, Any] = {}
    h5py.File(path, "r").visititems(
        lambda name, item: found.update({name: item} if isinstance(item, h5py.Dataset) else {})
    )
    return found


def open_hdf5(path: Path, wanted: Sequence[str], dialect: Dialect) -> Sheet:
    """Open an HDF5 or netCDF-4 file. A dataset is named by its path, below the option ``part`` if that is set."""
    # netCDF stores a dimension that has no values as a dataset with this name.
    datasets = {
        name: own
        for name, own in _datasets(path).items()
        if b"not a netCDF variable" not in np.bytes_(own.attrs.get("NAME", ""))
    }
    return _sheet(path, datasets, dialect)


def open_mat(path: Path, wanted: Sequence[str], dialect: Dialect) -> Sheet:
    """Open a MAT file. Version 7.3 is streamed, and earlier ones are loaded whole."""
    from scipy.io import loadmat, matlab

    try:
        content = loadmat(path, squeeze_me=False)
    except NotImplementedError:
        numeric = {
            name: own for name, own in _datasets(path).items() if own.dtype.kind in "fiu" and not name.startswith("#")
        }
        return _sheet(
            path,
            {name: _Transposed(own) for name, own in numeric.items() if own.attrs.get("MATLAB_class") != b"char"},
            dialect,
        )
    except (matlab.MatReadError, TypeError) as error:
        raise ValueError(error) from None
    arrays = {name: own for name, own in content.items() if isinstance(own, np.ndarray) and not name.startswith("__")}
    return _sheet(path, {name: own[0] if own.shape[:-1] == (1,) else own for name, own in arrays.items()}, dialect)
