"""Writing a table of results."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute

from phasenet.errors import InputError
from phasenet.system.files import atomic
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import open_sheet

__all__ = ["Columns", "check_output", "write_blocks", "write_table"]

Columns = Sequence[tuple[str, Any]]  # each a name, and a list or an array of NumPy's or Arrow's

_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d+\.?\d*$)")


def _as_text(cell: str | None) -> str | None:
    return f"'{cell}" if cell and _FORMULA.match(cell) else cell


def _for_spreadsheets(column: pa.Array) -> pa.Array:
    if not (pa.types.is_string(column.type) or pa.types.is_dictionary(column.type)):
        return column
    codes = compute.dictionary_encode(column)
    return pa.array([_as_text(cell) for cell in codes.dictionary.to_pylist()], pa.string()).take(codes.indices)


def _ending(path: str | Path) -> str:
    if (ending := Path(path).suffix.lower()) not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"{path} cannot be written: its name should end in .csv, .tsv or .parquet")
    return ending


def check_output(option: str, path: Path, marks: list[str]) -> None:
    """Refuse, before any work, a kind of file that cannot be written, or to overwrite one that lacks some columns."""
    _ending(path)
    if path.exists() and path.stat().st_size:
        try:
            with open_sheet(path, marks, Dialect.of()) as sheet:
                names = sheet.names
        except InputError:
            names = []
        if not set(marks) <= set(names):
            raise InputError(
                f"{option}={path} would overwrite something that this command did not write: name a new file"
            )


def write_table(path: str | Path, columns: Columns) -> None:
    """Write named columns as Parquet, TSV or CSV, by the path's ending. A repeated name gains a trailing ``_``.

    In a text file, a cell that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    write_blocks(path, [columns])


def write_blocks(path: str | Path, blocks: Iterable[Columns]) -> None:
    """Write a table as :func:`write_table` does, from one or more blocks of its rows, and hold only one at a time."""
    ending, blocks, names = _ending(path), iter(blocks), []
    for name, _ in (first := next(blocks)):
        while name in names:
            name += "_"
        names.append(name)
    batches = (pa.record_batch([cells for _, cells in block], names) for block in chain([first], blocks))
    with atomic(path) as temporary, temporary.open("wb") as file:
        if ending in (".parquet", ".pq"):
            from pyarrow.parquet import ParquetWriter

            batch = next(batches)
            texts = [field.name for field in batch.schema if not pa.types.is_primitive(field.type)]
            with ParquetWriter(file, batch.schema, use_dictionary=texts, store_schema=False) as writer:
                for own in chain([batch], batches):
                    writer.write_batch(own)
            return
        from pyarrow.csv import WriteOptions, write_csv

        delimiter = "\t" if ending == ".tsv" else ","
        csv.writer(header := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerow(map(_as_text, names))
        file.write(header.getvalue().encode())
        for batch in batches:
            columns = [_for_spreadsheets(column) for column in batch.columns]
            texts = [own.unique() for own in columns if pa.types.is_string(own.type)]
            # Arrow quotes all text or none.
            quoted = any(
                compute.any(compute.match_substring_regex(own, f'["\r\n{delimiter}]')).as_py() for own in texts
            )
            options = WriteOptions(
                include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
            )
            write_csv(pa.record_batch(columns, names), file, options)
