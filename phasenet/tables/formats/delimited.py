"""Text tables. Arrow parses the regular blocks of lines, and the ``csv`` module any others."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phasenet.errors import InputError
from phasenet.system.threads import ahead
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.header import is_number
from phasenet.tables.formats.layout import ALIGNED, NONE, Layout, RowFault, find_layout, open_stream, split_lines
from phasenet.tables.sheet import Batch, Sheet

__all__ = ["open_delimited"]

BLOCK_BYTES = 2**22
_IRREGULAR = re.compile(rb"(^|[\r\n]) *#")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


def _by_arrow(layout: Layout, block: bytes, chosen: list[int], numeric: Collection[int]) -> list[pa.Array] | None:
    """Return a block's columns, or ``None`` unless each of its lines is plainly a row."""
    quoted, width = b'"' in block, len(layout.header.names)
    if (b"#" in block and _IRREGULAR.search(block)) or (quoted and (b' "' in block or block.count(b'"') % 2)):
        return None
    if layout.separator == ALIGNED:
        if quoted:
            return None
        text = np.frombuffer(b"\n" + block.replace(b"\t", b" ") + b"\n", np.uint8)
        text = np.r_[text[:1], text[1:][(text[1:] != 32) | (text[:-1] > 32)]]  # a space has to follow a cell
        block = text[:-1][(text[:-1] != 32) | (text[1:] > 32)][1:].tobytes()
    kinds = {str(k): pa.float64() if k in numeric else pa.string() for k in chosen}
    kinds |= {str(k): pa.null() for k in range(width, width + layout.padding)}
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=[*map(str, range(width + layout.padding))]
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=kinds, null_values=["", "NA"], include_columns=list(kinds)
            ),
        )
    except pa.ArrowInvalid:
        return _by_arrow(layout, block, chosen, ()) if numeric else None
    columns = [
        own.chunk(0) if own.num_chunks == 1 else own.combine_chunks() for own in map(table.column, map(str, chosen))
    ]
    if all(own.null_count or own.type == pa.string() for own in columns):
        blank = (
            pc.equal(pc.ascii_trim_whitespace(own), "") if own.type == pa.string() else own.is_null() for own in columns
        )
        if (first := next(blank)).true_count and reduce(pc.and_, blank, first).true_count:
            return None
    return columns


def _by_csv(layout: Layout, block: bytes, chosen: list[int], dialect: Dialect, notes: set[str]) -> tuple[Batch, int]:
    """Return a block's rows of data, numbered from 0, and the number of all its rows."""
    records, width = list(split_lines(block.splitlines(True), layout.separator)), len(layout.header.names)
    others, kept = {own.cells[0] for own in records if any(own.cells) and not own.hashed}, []
    numbered = all(map(is_number, others - {""})) and not layout.hashed
    for position, (cells, hashed, _) in enumerate(records):
        if len(cells) > width and (cells[width].startswith("#") or (layout.padding and not any(cells[width:]))):
            cells = cells[:width]
        if hashed and dialect.comments is not False and not _SPREADSHEET_ERROR.fullmatch(cells[0]):
            remark = len(cells) != width or not cells[0][1:2].strip("# ")
            if remark or dialect.comments or numbered or (cells[0][1:] in others and not layout.hashed):
                notes.add("rows that start with # were passed over as comments")
                continue
            if others:
                advice = f"set {dialect.option('comments')}=true to pass over such rows, or to false to read them"
                raise RowFault(position, f"starts with {cells[0][:40]!r}, which may be a name or a comment: {advice}")
        if not any(cells):
            continue
        if len(cells) != width:
            advice = (
                "put quotes round a cell that holds the separator"
                if len(cells) > width
                else "write NA in an empty cell"
            )
            shown = layout.separator.replace(NONE, " ").join(cells)[:80]
            raise RowFault(
                position, f"has {len(cells)} cells, not {width}: {shown!r}. Check the header's names, and {advice}"
            )
        kept.append(position)
    columns = [pa.array([records[position].cells[k] for position in kept], pa.string()) for k in chosen]
    return Batch(columns, np.array(kept, np.int64)), len(records)


def _blocks(path: Path, encoding: str, skipped: int) -> Iterator[bytes]:
    """Yield whole lines, and end them outside a quoted cell unless the quotes do not pair up."""
    with open_stream(path, encoding) as stream:
        stream.read(skipped)
        while block := stream.read(BLOCK_BYTES):
            parts = [block, stream.readline()]
            odd = (b'"' in block and block.count(b'"')) + parts[1].count(b'"')
            while odd % 2 and len(parts) < 10_000 and parts[-1]:
                parts.append(stream.readline())
                odd += parts[-1].count(b'"')
            yield b"".join(parts) if parts[1] else block.rstrip(b"\r\n") + b"\n"


def open_delimited(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a text table, compressed or not. Blank rows and comments are passed over."""
    layout, notes = find_layout(path, wanted, dialect), set[str]()
    if layout.row_names:
        notes.add("the first cell of each row, which the header has no name for, was taken for R's row name")
    # Semicolons are usual in the countries where 1.234 is a whole number, so there the text has to be seen.
    grouping = ",." if layout.separator == ";" else ","

    def parse(chosen: list[int], numeric: Collection[int], block: bytes) -> tuple[Batch, int]:
        if not block.isascii():
            block.decode()
        if columns := _by_arrow(layout, block, chosen, numeric):
            return Batch(columns, np.arange(len(columns[0]))), len(columns[0])
        return _by_csv(layout, block, chosen, dialect, notes)

    def batches(chosen: list[int], numeric: Collection[int]) -> Iterator[Batch]:
        done, typed = layout.header.above + 1, () if "." in grouping or dialect.decimal == "comma" else numeric
        try:
            for batch, rows in ahead(partial(parse, chosen, typed), _blocks(path, dialect.encoding, layout.start)):
                yield Batch(batch.columns, np.add(batch.rows, done))
                done += rows
        except RowFault as fault:
            raise InputError(f"{path}, row {done + fault.args[0]} {fault.args[1]}") from None

    return Sheet(str(path), layout.header.names, batches, grouping, notes=notes)
