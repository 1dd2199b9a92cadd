"""Spreadsheets, which are loaded whole."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.header import HEAD_ROWS, find_header
from phasenet.tables.sheet import Batch, Sheet, only_fitting

__all__ = ["open_spreadsheet"]


def _text(cell: Any) -> str:
    """A spreadsheet keeps whole numbers as floats, and a bag named 7 should not become 7.0."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell)


def open_spreadsheet(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open the sheet that the option ``part`` names, or else the only one that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    found = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names if dialect.part is None else [dialect.part]:
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                head = [[_text(cell).strip() for cell in row] for row in rows[:HEAD_ROWS]]
                if any(map(any, head)):
                    found[name] = rows, find_header(head, (), wanted, dialect)
    except CalamineError as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None
    name = only_fitting(path, {name: header.names for name, (_, header) in found.items()}, wanted, dialect)
    (rows, header), title = found[name], f"{path}, sheet {name!r}"
    header.check(title, dialect)

    def batches(chosen: list[int], numeric: Collection[int]) -> Iterator[Batch]:
        filled = [
            number for number in range(header.above, len(rows)) if any(str(cell).strip() for cell in rows[number])
        ]
        columns = [pa.array([_text(rows[number][position]) for number in filled], pa.string()) for position in chosen]
        yield Batch(columns, np.array(filled, np.int64) + 1)

    return Sheet(title, header.names, batches, ",")
