"""Parquet files and data frames, whose columns are Arrow's already."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.sheet import Batch, Sheet, batch_rows

__all__ = ["open_frame", "open_parquet"]


def _sheet(title: str, names: list[str], read: Callable[[int, list[str]], Iterator[pa.RecordBatch]]) -> Sheet:
    def batches(chosen: list[int], numeric: Collection[int]) -> Iterator[Batch]:
        done, columns = 0, [names[position] for position in chosen]
        for batch in read(batch_rows(len(chosen)), list(dict.fromkeys(columns))):
            yield Batch([batch.column(name) for name in columns], range(done + 1, done + 1 + len(batch)))
            done += len(batch)

    return Sheet(title, names, batches)


def open_parquet(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a Parquet file, which is streamed."""
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)  # or it holds whole row groups
    held.enter_context(file)
    return _sheet(str(path), file.schema_arrow.names, lambda rows, columns: file.iter_batches(rows, columns=columns))


def open_frame(frame: Any) -> Sheet:
    """Open a pandas or Polars data frame, or anything else that Arrow can take as a table."""
    if hasattr(type(frame), "iloc"):  # Arrow takes neither pandas' sparse columns nor the big-endian ones of FITS
        kinds = {
            name: np.dtype(getattr(kind, "subtype", kind)).newbyteorder("=")
            for name, kind in frame.dtypes.items()
            if hasattr(kind, "fill_value") or not getattr(kind, "isnative", True)
        }
        frame = (
            frame.rename(columns=str).assign(
                **{str(name): np.asarray(frame[name], kind) for name, kind in kinds.items()}
            )
            if kinds
            else frame
        )
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"expected a path or a data frame whose columns each have one type: {error}") from None
    return _sheet(
        "the data frame", table.column_names, lambda rows, columns: iter(table.select(columns).to_batches(rows))
    )
