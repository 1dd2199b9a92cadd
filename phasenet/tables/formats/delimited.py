"""CSV and its relatives. DuckDB tells the separator, and Arrow streams the cells as text."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.sheet import HEAD_ROWS, Batch, Sheet, find_header, has_columns

__all__ = ["open_delimited"]

OTHER_SEPARATORS = ";\t|"  # than the comma
NARROW = 10_000  # characters in a line
_NUMBER = re.compile(r"[-+−]?(\d{1,3}([.\s]\d{3})+|\d+)([.,]\d+)?([eE][-+]?\d+)?")


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1})


def _sniffed(text: str, dialect: Dialect) -> str:
    if (
        len(candidates := [mark for mark in "," + OTHER_SEPARATORS if mark in text]) < 2
    ):  # a folder may hold thousands of files
        return "".join(candidates) or ","
    import duckdb

    query = (
        "SELECT Delimiter FROM sniff_csv(?, all_varchar=true, ignore_errors=true, strict_mode=false, null_padding=true)"
    )
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as connection:
        sample = Path(folder, "head.csv")
        sample.write_text(text, encoding="utf-8")
        try:
            return connection.execute(query, [str(sample)]).fetchall()[0][0]
        except duckdb.Error:
            raise ValueError(f"its separator cannot be told: set {dialect.option('separator')}") from None


def _separator(head: list[str], wanted: Sequence[str], dialect: Dialect) -> str:
    """In a narrow table decimal commas pass for the separator, since they make more columns than it does."""
    text = "".join(head)
    if (sniffed := _sniffed(text, dialect)) != "," or max(map(len, head)) > NARROW:
        return sniffed

    def numeric(row: list[str]) -> bool:
        return any(_NUMBER.fullmatch(cell.strip()) for cell in row)

    def plausibility(mark: str) -> tuple[bool, ...]:
        rows = list(csv.reader(head[:30], delimiter=mark, skipinitialspace=True))
        above, names = find_header(rows, wanted, dialect)
        data = list(filter(None, rows[above:]))
        if 2 * sum(len(row) == len(names) and numeric(row) for row in data) <= len(data):
            return ()
        return has_columns(names, wanted), not numeric(names), mark != "," and dialect.decimal == "comma"

    rivals = [mark for mark in OTHER_SEPARATORS if mark in text] or [";"]  # one that is absent reads a single column
    return max([",", *rivals], key=plausibility)


def open_delimited(path: Path, wanted: Sequence[str], dialect: Dialect) -> Sheet:
    """Open a text table, compressed or not. Rows with nothing in them are passed over."""
    with io.TextIOWrapper(pa.input_stream(path), dialect.encoding) as text:
        head = [line.removeprefix("\ufeff") for line in islice(text, HEAD_ROWS)]
    if not "".join(head).strip():
        raise InputError(f"{path} is empty")
    separator = (dialect.separator or _separator(head, wanted, dialect)).replace("\\t", "\t")
    if len(separator) != 1:
        raise InputError(f"separator must be one character, but got {separator!r}")
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    parsed = [(row, reader.line_num) for row in reader]
    rows_above, names = find_header([row for row, _ in parsed], wanted, dialect)
    above = parsed[rows_above - 1][1] if rows_above else 0  # Arrow skips lines, and a quoted cell may span several
    if above == len(head) < HEAD_ROWS:
        return Sheet(str(path), names, lambda chosen: iter([]))
    positions = [str(position) for position in range(len(names))]

    def batches(chosen: list[int]) -> Iterator[Batch]:
        blank: list[int] = []
        ragged: list[str] = []

        def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f' \t"{separator}'):
                ragged.append(f"row {row.number} has {row.actual_columns} cells, not {len(names)}: {row.text[:80]!r}")
                return "error"
            blank.append(row.number - len(blank))
            return "skip"

        done = above
        try:
            for batch in pyarrow.csv.open_csv(
                pa.input_stream(path),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=2**22,
                    skip_rows=above,
                    column_names=positions,
                    encoding=dialect.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_other_width,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string()), check_utf8=False),
            ):
                _check_text(batch)
                rows = np.arange(done + 1, done + 1 + len(batch))
                rows += np.searchsorted(blank, rows, "right")
                done += len(batch)
                filled = _filled(batch.column(chosen[0]))
                if filled.false_count:
                    filled = reduce(pc.or_, map(_filled, batch.columns))
                    batch, rows = batch.filter(filled), rows[filled.to_numpy(zero_copy_only=False)]
                yield Batch([batch.column(position) for position in chosen], rows)
        except pa.ArrowInvalid:
            if ragged:
                raise InputError(f"{path}, {ragged[0]}. Mend or delete that row") from None
            raise

    # Semicolons are usual in the countries where 1.234 is a whole number.
    return Sheet(str(path), names, batches, ",." if separator == ";" else ",")


def _check_text(batch: pa.RecordBatch) -> None:
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid as error:
        raise UnicodeError from error


def _filled(cells: pa.Array) -> pa.BooleanArray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "")
