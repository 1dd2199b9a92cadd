"""Writing a table of results."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasenet.errors import InputError
from phasenet.system.files import atomic

__all__ = ["check_ending", "write_table"]

_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d+\.?\d*$)")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def check_ending(path: str | Path) -> str:
    """Return the ending of a file's name, if it is of a kind that can be written."""
    if (ending := Path(path).suffix.lower()) not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"{path} cannot be written: its name should end in .csv, .tsv or .parquet")
    return ending


def write_table(path: str | Path, columns: Sequence[tuple[str, Sequence[Any] | NDArray[Any]]]) -> None:
    """Write named columns as Parquet, TSV or CSV, by the path's ending. A repeated name gains a trailing ``_``.

    In a text file, a cell that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    table: dict[str, Sequence[Any] | NDArray[Any]] = {}
    for name, cells in columns:
        while name in table:
            name += "_"
        table[name] = cells
    suffix = check_ending(path)
    with atomic(path) as temporary:
        if suffix in (".parquet", ".pq"):
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.table(table), temporary)
            return
        numeric = [isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub" for cells in table.values()]
        cooked = [
            np.asarray(c).tolist() if plain else map(_as_text, c)
            for c, plain in zip(table.values(), numeric, strict=True)
        ]
        with temporary.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
            writer.writerow(map(_as_text, table))
            writer.writerows(zip(*cooked, strict=True))
