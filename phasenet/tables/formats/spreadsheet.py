"""Spreadsheets, which are loaded whole."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.sheet import HEAD_ROWS, Batch, Sheet, find_header, has_columns

__all__ = ["open_spreadsheet"]


def _text(cell: Any) -> str:
    """A spreadsheet keeps whole numbers as floats, and a bag named 7 should not become 7.0."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell)


def open_spreadsheet(path: Path, wanted: Sequence[str], dialect: Dialect) -> Sheet:
    """Open the sheet that the option ``part`` names, or else the only one that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    found = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names if dialect.part is None else [dialect.part]:
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                if rows:
                    found[name] = (
                        rows,
                        *find_header([list(map(_text, row)) for row in rows[:HEAD_ROWS]], wanted, dialect),
                    )
    except CalamineError as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None
    fitting = [name for name, (_, _, names) in found.items() if has_columns(names, wanted)] or list(found)[:1]
    if len(fitting) != 1:
        raise InputError(
            f"{path} has the sheets {fitting}: choose one with {dialect.option('part')}"
            if found
            else f"{path} is empty"
        )
    rows, above, names = found[fitting[0]]

    def batches(chosen: list[int]) -> Iterator[Batch]:
        filled = [number for number in range(above, len(rows)) if any(str(cell).strip() for cell in rows[number])]
        columns = [pa.array([_text(rows[number][position]) for number in filled], pa.string()) for position in chosen]
        yield Batch(columns, np.array(filled, np.int64) + 1)

    return Sheet(f"{path}, sheet {fitting[0]!r}", names, batches)
