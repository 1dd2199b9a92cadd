"""Files of arrays: NPY, NPZ, MAT, HDF5 and netCDF."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.columns import Lazy, array_sheet, ragged
from phasenet.tables.sheet import Sheet

__all__ = ["open_hdf5", "open_mat", "open_netcdf", "open_numpy"]

# The attributes by which netCDF's conventions change a stored value.
_CONVENTIONS = {
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "_Unsigned",
    "valid_range",
    "valid_min",
    "valid_max",
}
_netcdf_lock = threading.RLock()  # its library is not safe for threads


def _sheet(path: Path, arrays: dict[str, Any], dialect: Dialect) -> Sheet:
    arrays = {name: array for name, array in arrays.items() if array.shape and all(array.shape)}
    if dialect.part is not None:
        part = dialect.part.strip("/")
        chosen = {
            name.removeprefix(f"{part}/"): own for name, own in arrays.items() if f"{name}/".startswith(f"{part}/")
        }
        if not chosen:
            raise InputError(f"{path} has no array or group {dialect.part!r}: it has {', '.join(arrays)}")
        arrays = chosen
    if not arrays or any(len(array.shape) > 3 for array in arrays.values()):
        raise InputError(
            f"{path} must hold arrays of one to three axes: choose one, or a group, with {dialect.option('part')}"
        )
    dense = next((array.shape[:2] for array in arrays.values() if len(array.shape) == 3), None)
    for name, array in arrays.items():
        if dense and array.shape[:2] == dense:
            points = partial(lambda array, rows: array[rows].reshape(-1, *array.shape[2:]), array)
            arrays[name] = Lazy((dense[0], *array.shape[2:]), points, np.full(*dense))
    return array_sheet(str(path), arrays)


def open_numpy(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open an NPY file, which is streamed, or an NPZ file, which is loaded whole. Neither may hold pickles."""
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            arrays = {"0": np.asarray(content)}
        else:
            with content:
                arrays = dict(content)
    except ValueError:  # NumPy's own advice is to allow pickles
        raise ValueError("it is damaged, or holds Python objects, which are never loaded") from None
    return _sheet(path, arrays, dialect)


def _netcdf_variables(path: Path, held: ExitStack) -> dict[str, Any]:
    import netCDF4

    def fetch(variable: Any, rows: slice) -> Any:
        with _netcdf_lock:
            values = variable[rows]
        return netCDF4.chartostring(values) if values.dtype == "S1" and values.ndim > 1 else values

    def walk(group: Any) -> Iterator[tuple[str, Any]]:
        for name, own in group.variables.items():
            name, shape = (
                f"{group.path}/{name}".lstrip("/"),
                own.shape[: -1 if own.dtype == "S1" and own.ndim > 1 else None],
            )
            if own.ndim == 1 and isinstance(own.datatype, netCDF4.VLType | netCDF4.CompoundType):
                yield name, own[:] if isinstance(own.datatype, netCDF4.CompoundType) else ragged(name, own[:])
            else:
                yield name, Lazy(shape, partial(fetch, own))
        for own in group.groups.values():
            yield from walk(own)

    def close() -> None:
        with _netcdf_lock:
            file.close()

    with _netcdf_lock:
        file = netCDF4.Dataset(path)
        held.callback(close)
        return dict(walk(file))


def open_netcdf(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a netCDF file. Its library unpacks the values, and masks those that are missing or out of range."""
    return _sheet(path, _netcdf_variables(path, held), dialect)


def open_hdf5(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open an HDF5 file. A dataset is named by its path, below the option ``part`` if that is set."""
    import h5py

    found, variables = {}, cache(partial(_netcdf_variables, path, held))

    def note(name: str, item: Any) -> None:
        # netCDF stores a dimension that has no values as a dataset with this name.
        if isinstance(item, h5py.Dataset) and b"not a netCDF variable" not in np.bytes_(item.attrs.get("NAME", "")):
            if item.ndim == 1 and isinstance(h5py.check_vlen_dtype(item.dtype), np.dtype):
                found[name] = ragged(name, item[:])
            else:
                found[name] = variables()[name] if _CONVENTIONS.intersection(item.attrs) else item

    held.enter_context(h5py.File(path, "r")).visititems(note)
    return _sheet(path, found, dialect)


def _stored_mat(item: Any, whole: bool = False) -> Any:
    """Return an item of a MAT 7.3 file as SciPy gives an older one's. HDF5 holds its axes in reverse."""
    if not hasattr(item, "shape"):
        return {
            name: _stored_mat(own) for name, own in item.items() if name[0] != "#" and "MATLAB_sparse" not in own.attrs
        }
    if item.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in item.attrs:
        return np.empty((0, 0))
    if item.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, row)) for row in item[:].T])
    if item.dtype == object:
        return np.frompyfunc(lambda reference: _stored_mat(item.file[reference], True), 1, 1)(item[:].T)
    if whole or item.ndim < 2 or item.shape[1:] == (1,):
        return item[()].T
    return Lazy(item.shape[::-1], lambda rows: item[..., rows].T)


def _mat_arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a variable's arrays. A struct is a group, and a cell array holds text, numbers or bags."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field].item() if value.size == 1 else value[field] for field in value.dtype.names}
    if isinstance(value, dict):
        for field, own in value.items():
            yield from _mat_arrays(f"{name}/{field}".lstrip("/"), own)
    elif hasattr(value, "toarray"):
        yield name, value.tocsr()
    elif isinstance(value, np.ndarray) and value.dtype == object and value.size:
        cells = value.reshape(-1, 1) if value.size == max(value.shape) else value.reshape(len(value), -1)
        for k, column in enumerate(cells.T):
            yield (own := f"{name}_{k}" if cells.shape[1] > 1 else name), ragged(own, column)
    elif hasattr(value, "shape"):
        yield name, value[0] if value.shape[:-1] == (1,) else value


def open_mat(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a MAT file. The matrices of version 7.3 are streamed, and all else is loaded whole."""
    from scipy.io import loadmat, matlab

    try:
        content = {name: own for name, own in loadmat(path).items() if not name.startswith("__")}
    except NotImplementedError:
        import h5py

        content = _stored_mat(held.enter_context(h5py.File(path, "r")))
    except (matlab.MatReadError, TypeError) as error:
        raise ValueError(error) from None
    return _sheet(path, dict(_mat_arrays("", content)), dialect)
