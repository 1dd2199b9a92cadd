"""Finding a source's files, and opening each by the ending of its name."""

import csv
import glob
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.arrays import open_hdf5, open_mat, open_numpy
from phasenet.tables.formats.arrow import open_frame, open_parquet
from phasenet.tables.formats.delimited import open_delimited
from phasenet.tables.formats.spreadsheet import open_spreadsheet
from phasenet.tables.sheet import Batch, Sheet

__all__ = ["bag_names", "find_files", "open_frame", "open_sheet"]


_OPENERS: dict[str, Callable[[Path, Sequence[str], Dialect], Sheet]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".gz"], open_delimited),
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
    **dict.fromkeys([".npy", ".npz"], open_numpy),
    **dict.fromkeys([".h5", ".hdf5", ".nc"], open_hdf5),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], open_spreadsheet),
    ".mat": open_mat,
}


def find_files(source: str | Path) -> list[Path]:
    """Return a file, or in order of name the tables in a folder or the files that match a pattern."""
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [own for own in path.iterdir() if own.suffix.lower() in _OPENERS]
    else:
        found = [Path(own) for own in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (the pattern may be absolute)
    if not (files := sorted(own for own in found if own.is_file() and not own.name.startswith((".", "~$")))):
        raise InputError(f"the folder {path} holds no tables" if path.is_dir() else f"there is no file {path}")
    return files


def bag_names(files: list[Path]) -> list[str]:
    """Return the names of bags that are a file each: the file's name, less its ending."""
    names = [Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem for path in files]
    if len(set(names)) < len(names):
        twice = [str(path) for path, name in zip(files, names, strict=True) if names.count(name) > 1]
        raise InputError(f"files such as {' and '.join(twice[:2])} would be bags of the same name: rename them")
    return names


@contextmanager
def _naming_the_file(path: Path, dialect: Dialect) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        advice = f"save it as UTF-8, or set {dialect.option('encoding')} (such as cp1252 or utf-16)"
        raise InputError(f"{path} is not text in the expected encoding: {advice}") from None
    except (OSError, ValueError, LookupError, EOFError, csv.Error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def open_sheet(path: Path, wanted: Sequence[str], dialect: Dialect) -> Sheet:
    """Open one file. ``wanted`` names columns that it should have, which tells its header from a title."""
    if path.suffix.lower() not in _OPENERS:
        raise InputError(f"{path} is of no known kind: its name should end in one of {' '.join(_OPENERS)}")
    with _naming_the_file(path, dialect):
        sheet = _OPENERS[path.suffix.lower()](path, wanted, dialect)

    def batches(chosen: list[int]) -> Iterator[Batch]:
        """Decode the batch after a large one on another thread, while the caller works."""
        with _naming_the_file(path, dialect), ThreadPoolExecutor(1) as thread:
            fetch = partial(next, sheet.batches(chosen), None)
            batch = fetch()
            while batch is not None:
                coming = thread.submit(fetch).result if len(batch.rows) >= 4096 else fetch
                yield batch
                batch = coming()

    return replace(sheet, batches=batches)
