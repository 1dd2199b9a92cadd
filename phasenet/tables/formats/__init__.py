"""Finding a source's files, and opening each by the ending of its name."""

import csv
import glob
import re
import zipfile
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.anndata import anndata_sheet, open_h5ad
from phasenet.tables.formats.arrays import open_hdf5, open_mat, open_netcdf, open_numpy
from phasenet.tables.formats.arrow import open_frame, open_parquet
from phasenet.tables.formats.astro import open_ascii, open_fits, open_votable, table_sheet
from phasenet.tables.formats.columns import array_sheet
from phasenet.tables.formats.delimited import open_delimited
from phasenet.tables.formats.fcs import open_fcs
from phasenet.tables.formats.layout import open_stream
from phasenet.tables.formats.spreadsheet import open_spreadsheet
from phasenet.tables.sheet import Batch, Sheet, batch_rows

__all__ = ["bag_names", "find_files", "open_object", "open_sheet"]

# How the text tables that describe their own columns begin, whatever their files are called.
_SIGNATURES = {
    "ipac": re.compile(rb"\\[\w ]|(\s*\|.*\|\s*\n\|\s*(int|long|double|float|real|char|[ildfrc])\s*\|)"),
    "mrt": re.compile(rb"Title:.*\nByte-by-byte Description", re.DOTALL),
    "sextractor": re.compile(rb"#\s+1 [A-Z_]{2,}.*\n#\s+\d+ [A-Z_]{2,}"),
}


def _open_text(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    if path.suffix.lower() != ".csv":
        with open_stream(path, dialect.encoding) as stream:
            start = stream.read(4096)
        for kind in (kind for kind, signature in _SIGNATURES.items() if signature.match(start)):
            return open_ascii(kind, path, wanted, dialect, held)
    return open_delimited(path, wanted, dialect, held)


_OPENERS: dict[str, Callable[[Path, Sequence[str], Dialect, ExitStack], Sheet]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".gz", ".tbl", ".cat", ".mrt"], _open_text),
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
    **dict.fromkeys([".npy", ".npz"], open_numpy),
    **dict.fromkeys([".h5", ".hdf5"], open_hdf5),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], open_spreadsheet),
    **dict.fromkeys([".fits", ".fit", ".fts"], open_fits),
    **dict.fromkeys([".vot", ".votable", ".xml"], open_votable),
    **dict.fromkeys([".fcs", ".lmd"], open_fcs),
    ".ecsv": partial(open_ascii, "ecsv"),
    ".ipac": partial(open_ascii, "ipac"),
    ".h5ad": open_h5ad,
    ".mat": open_mat,
    ".nc": open_netcdf,
}


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def find_files(source: str | Path, labels: Any = None) -> list[Path]:
    """Return a file, or in order of name the tables in a folder or the files that match a pattern, less ``labels``."""
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():  # where an .xml is seldom a table
        found = [own for own in path.iterdir() if own.suffix.lower() in _OPENERS and own.suffix.lower() != ".xml"]
    else:
        found = [Path(own) for own in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (the pattern may be absolute)
    if isinstance(labels, str | Path) and (listed := Path(labels).expanduser()).is_file():
        found = [own for own in found if own.name != listed.name or not own.samefile(listed)]
    if not (files := sorted(own for own in found if own.is_file() and not own.name.startswith((".", "~$")))):
        raise InputError(f"the folder {path} holds no tables" if path.is_dir() else f"there is no file {path}")
    return files


def bag_names(files: list[Path]) -> list[str]:
    """Return the names of bags that are a file each: the file's name, less its ending."""
    names = [_unzipped(path).stem for path in files]
    if len(set(names)) < len(names):
        twice = [str(path) for path, name in zip(files, names, strict=True) if names.count(name) > 1]
        raise InputError(
            f"files such as {' and '.join(twice[:2])} would be bags of the same name: rename them, or give a pattern "
            f"such as '*{Path(twice[0]).suffix}'"
        )
    return names


def open_object(source: Any, dialect: Dialect) -> Sheet:
    """Open a data frame, an astropy ``Table``, an ``AnnData`` or an array of records."""
    if hasattr(type(source), "var_names"):
        return anndata_sheet(source, dialect)
    if hasattr(type(source), "colnames"):
        return table_sheet("the table", source)
    if isinstance(source, np.ndarray):
        return array_sheet("the records", {name: source[name] for name in source.dtype.names or []})
    return open_frame(source)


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


@contextmanager
def open_sheet(path: Path, wanted: Sequence[str], dialect: Dialect) -> Iterator[Sheet]:
    """Open one file, and close it after the block. ``wanted`` names columns that tell its header from a title."""
    if not (opener := _OPENERS.get(_unzipped(path).suffix.lower(), _OPENERS.get(path.suffix.lower()))):
        raise InputError(f"{path} is of no known kind: its name should end in one of {' '.join(_OPENERS)}")

    def prefetched(chosen: list[int], numeric: Collection[int]) -> Generator[Batch]:
        """Decode the batch after a large one on another thread, while the caller works."""
        with _naming_the_file(path, dialect), ThreadPoolExecutor(1) as thread:
            fetch = partial(next, sheet.batches(chosen, numeric), None)
            batch = fetch()
            while batch is not None:
                coming = thread.submit(fetch).result if 2 * len(batch.rows) >= batch_rows(len(chosen)) else fetch
                yield batch
                batch = coming()

    with ExitStack() as held:
        with _naming_the_file(path, dialect):
            sheet = opener(path, wanted, dialect, held)
        yield replace(sheet, batches=lambda *request: held.enter_context(closing(prefetched(*request))))
