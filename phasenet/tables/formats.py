"""Opening a file by the ending of its name."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError
from phasenet.tables.delimited import open_delimited
from phasenet.tables.sheet import Batch, ReadOptions, Sheet

__all__ = ["open_sheet"]


def _open_parquet(path: Path, wanted: Sequence[str], options: ReadOptions) -> Sheet:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path)
    names = file.schema_arrow.names

    def batches(chosen: list[int]) -> Iterator[Batch]:
        done, columns = 0, [names[position] for position in chosen]
        for batch in file.iter_batches(max(1024, 2**19 // len(chosen)), columns=list(dict.fromkeys(columns))):
            yield Batch([batch.column(name) for name in columns], np.arange(done + 1, done + 1 + len(batch)))
            done += len(batch)

    return Sheet(str(path), names, batches)


_OPENERS: dict[str, Callable[[Path, Sequence[str], ReadOptions], Sheet]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".gz", ""], open_delimited),
    **dict.fromkeys([".parquet", ".pq"], _open_parquet),
}


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, csv.Error, pa.ArrowException) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            advice = "save it as UTF-8, or set the option encoding (such as cp1252 or utf-16)"
            raise InputError(f"{path} is not text in the expected encoding: {advice}") from None
        raise InputError(f"{path} cannot be read: {error}") from None


def open_sheet(path: Path, wanted: Sequence[str], options: ReadOptions) -> Sheet:
    """Open one file. ``wanted`` names columns that it should have, which tells its header from a title."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.suffix.lower() not in _OPENERS:
        raise InputError(f"{path} is of no known kind: its name should end in one of {' '.join(_OPENERS)}")
    with _naming_the_file(path):
        sheet = _OPENERS[path.suffix.lower()](path, wanted, options)

    def batches(chosen: list[int]) -> Iterator[Batch]:
        with _naming_the_file(path):
            yield from (batch for batch in sheet.batches(chosen) if len(batch.rows))

    return Sheet(sheet.title, sheet.names, batches)
