"""Text tables. Arrow parses the regular blocks of lines, and the ``csv`` module any others."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phasenet.errors import InputError
from phasenet.system.threads import ahead
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.header import HEAD_ROWS, Header, find_header, is_number
from phasenet.tables.sheet import Batch, Sheet, count_columns

__all__ = ["open_delimited", "open_stream"]

BLOCK_BYTES = 2**22
GLANCE = 10  # rows, which settle the layout of a plain table
ALIGNED, NONE = " ", "\x1f"  # as separators: any run of spaces and tabs, and one that no text has
_IRREGULAR = re.compile(rb"(^|[\r\n]) *#")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


class _Record(NamedTuple):
    cells: list[str]
    hashed: bool
    lines: int  # up to its end


class _Fault(Exception):
    """Has the position of a row in its block, and what is wrong with it."""


def open_stream(path: Path, encoding: str = "utf-8") -> io.BufferedReader:
    """Open a file, compressed or not, as UTF-8 bytes."""
    if encoding == "utf-8" and path.suffix != ".gz":
        return path.open("rb")
    return io.BufferedReader(pa.transcoding_input_stream(pa.input_stream(path), encoding, "utf-8"))


def _records(lines: Iterable[bytes], separator: str) -> Iterator[_Record]:
    """Split lines into cells, without outer spaces. A quoted cell may span lines, unless it is in a comment."""
    texts = (line.decode() for line in lines)
    numbered = enumerate(
        (text.replace("\t", " ").strip() + "\n" for text in texts) if separator == ALIGNED else texts, 1
    )
    for position, (end, line) in enumerate(numbered):
        hashed = line.lstrip(" ").startswith("#")
        if '"' in line:
            rest = [] if hashed else chain((text for _, text in numbered), [NONE * 2])
            reader = csv.reader(chain([line], rest), delimiter=separator, skipinitialspace=True)
            cells, end = next(reader), end + reader.line_num - 1
            if cells[-1].endswith(NONE * 2):
                raise _Fault(position, "opens a quote that is never closed: close it")
        else:
            cells = line.split(None if separator == ALIGNED else separator)
        yield _Record([cell.strip() for cell in cells], hashed, end)


@dataclass(frozen=True)
class _Layout:
    """How a file's lines become rows.

    Attributes:
        lines: The number above the data.
        padding: The empty cells that end each row, and that the header has no names for.
        row_names: Whether each row starts with a cell that the header has no name for.
        hashed: Whether all the first rows start with ``#``, which is then part of a name.
        merit: Is highest for the right separator.
    """

    separator: str
    header: Header
    lines: int
    padding: int
    row_names: bool
    hashed: bool
    merit: tuple[int, ...]

    @classmethod
    def of(cls, head: list[bytes], separator: str, wanted: Sequence[str], dialect: Dialect) -> "_Layout":
        records: list[_Record] = []
        with suppress(_Fault):  # the head may end inside a quoted cell
            records.extend(_records(head, separator))
        if not any(any(own.cells) for own in records):
            raise ValueError("it is empty")
        hashed = {i for i, own in enumerate(records) if own.hashed}
        header = find_header([own.cells for own in records], hashed, wanted, dialect)
        below, names, padding = [own for own in records[header.above :] if any(own.cells)], header.names, 0
        rows = [own.cells for own in below if not own.hashed]
        width = len(rows[0]) if rows and len(rows[0]) == len(rows[-1]) else len(names)
        exact = width == len(names)
        if width < len(names) and not any(names[width:]):
            names = names[:width]
        elif width > len(names) and not any(any(row[len(names) :]) for row in rows):
            padding = width - len(names)
        elif width == len(names) + 1 and _row_names([row[0] for row in rows], head[below[0].lines - 1]):
            names = ["", *names]
        fits = 2 * sum(len(row) == len(names) + padding for row in rows) >= len(rows)
        found = count_columns(names, wanted)
        merit = (
            found,
            fits and (separator != NONE or bool(header.numeric)),
            bool(header.numeric),
            not header.doubtful,
            exact,
        )
        lines = records[header.above - 1].lines if header.above else 0
        return cls(
            separator, replace(header, names=names), lines, padding, len(names) > len(header.names), not rows, merit
        )

    def evident(self, wanted: Sequence[str]) -> bool:
        """Return whether no other separator could do better."""
        return self.merit == (count_columns(wanted, wanted), True, True, True, True)

    def by_arrow(self, block: bytes, chosen: list[int], numeric: Collection[int]) -> list[pa.Array] | None:
        """Return a block's columns, or ``None`` unless each of its lines is plainly a row."""
        quoted, width = b'"' in block, len(self.header.names)
        if (b"#" in block and _IRREGULAR.search(block)) or (quoted and (b' "' in block or block.count(b'"') % 2)):
            return None
        if self.separator == ALIGNED:
            if quoted:
                return None
            text = np.frombuffer(b"\n" + block.replace(b"\t", b" ") + b"\n", np.uint8)
            text = np.r_[text[:1], text[1:][(text[1:] != 32) | (text[:-1] > 32)]]  # a space has to follow a cell
            block = text[:-1][(text[:-1] != 32) | (text[1:] > 32)][1:].tobytes()
        kinds = {str(k): pa.float64() if k in numeric else pa.string() for k in chosen}
        kinds |= {str(k): pa.null() for k in range(width, width + self.padding)}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(block) + 1, column_names=[*map(str, range(width + self.padding))]
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=kinds, null_values=["", "NA"], include_columns=list(kinds)
                ),
            )
        except pa.ArrowInvalid:
            return self.by_arrow(block, chosen, ()) if numeric else None
        columns = [
            own.chunk(0) if own.num_chunks == 1 else own.combine_chunks() for own in map(table.column, map(str, chosen))
        ]
        if all(own.null_count or own.type == pa.string() for own in columns):
            blank = (
                pc.equal(pc.ascii_trim_whitespace(own), "") if own.type == pa.string() else own.is_null()
                for own in columns
            )
            if (first := next(blank)).true_count and reduce(pc.and_, blank, first).true_count:
                return None
        return columns

    def by_csv(self, block: bytes, chosen: list[int], dialect: Dialect, notes: set[str]) -> tuple[Batch, int]:
        """Return a block's rows of data, numbered from 0, and the number of all its rows."""
        records, width = list(_records(block.splitlines(True), self.separator)), len(self.header.names)
        others, kept = {own.cells[0] for own in records if any(own.cells) and not own.hashed}, []
        numbered = all(map(is_number, others - {""})) and not self.hashed
        for position, (cells, hashed, _) in enumerate(records):
            if len(cells) > width and (cells[width].startswith("#") or (self.padding and not any(cells[width:]))):
                cells = cells[:width]
            if hashed and dialect.comments is not False and not _SPREADSHEET_ERROR.fullmatch(cells[0]):
                if len(cells) != width or not cells[0][1:2].strip("# "):
                    continue
                if dialect.comments or numbered or (cells[0][1:] in others and not self.hashed):
                    notes.add("rows that start with # were passed over as comments")
                    continue
                if others:
                    advice = f"set {dialect.option('comments')}=true to pass over such rows, or to false to read them"
                    raise _Fault(position, f"starts with {cells[0][:40]!r}, which may be a name or a comment: {advice}")
            if not any(cells):
                continue
            if len(cells) != width:
                advice = (
                    "put quotes round a cell that holds the separator"
                    if len(cells) > width
                    else "write NA in an empty cell"
                )
                shown = self.separator.replace(NONE, " ").join(cells)[:80]
                raise _Fault(
                    position, f"has {len(cells)} cells, not {width}: {shown!r}. Check the header's names, and {advice}"
                )
            kept.append(position)
        columns = [pa.array([records[position].cells[k] for position in kept], pa.string()) for k in chosen]
        return Batch(columns, np.array(kept, np.int64)), len(records)


def _row_names(cells: list[str], line: bytes) -> bool:
    """Return whether a first column is R's: distinct, and quoted, or words, or rising row numbers."""
    rising = all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))
    return 1 < len(cells) == len(set(cells)) and (line.startswith(b'"') or rising or not any(map(is_number, cells)))


def _head(path: Path, encoding: str, rows: int) -> list[bytes]:
    """Return the lines up to some number that are neither blank nor comments."""
    head: list[bytes] = []
    with open_stream(path, encoding) as stream:
        for line in islice((own for lines in stream for own in lines.splitlines(True)), 100 * HEAD_ROWS):
            head.append(line)
            if not (rows := rows - (line.lstrip()[:1] not in (b"", b"#"))):
                break
    return head


def _layout(head: list[bytes], wanted: Sequence[str], dialect: Dialect) -> _Layout:
    head = [line.removeprefix(b"\xef\xbb\xbf") for line in head[:1]] + head[1:]
    marks = "\t;| " + NONE + "," if dialect.decimal == "comma" else "\t;|, " + NONE  # among equals, the first wins
    text = b"".join(head[-HEAD_ROWS:]).decode()
    marks = "".join(mark for mark in marks if mark in text or mark == NONE or (mark == ALIGNED and "\t" in text))
    if dialect.separator and len(marks := dialect.separator.replace("\\t", "\t")) != 1:
        raise InputError(f"separator must be one character, but got {marks!r}")
    layouts = []
    for mark in marks:
        layouts.append(_Layout.of(head, mark, wanted, dialect))
        if layouts[-1].evident(wanted):
            break
    return max(layouts, key=lambda layout: layout.merit)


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
    for rows in (GLANCE, HEAD_ROWS):
        layout, notes = _layout(head := _head(path, dialect.encoding, rows), wanted, dialect), set[str]()
        if layout.evident(wanted) and layout.lines == 1 and b"#" not in head[0]:
            break
    layout.header.check(path, dialect)
    if layout.row_names:
        notes.add("the first cell of each row, which the header has no name for, was taken for R's row name")
    skipped = sum(map(len, head[: layout.lines])) or 3 * head[0].startswith(b"\xef\xbb\xbf")
    # Semicolons are usual in the countries where 1.234 is a whole number, so there the text has to be seen.
    grouping = ",." if layout.separator == ";" else ","

    def parse(chosen: list[int], numeric: Collection[int], block: bytes) -> tuple[Batch, int]:
        if not block.isascii():
            block.decode()
        if columns := layout.by_arrow(block, chosen, numeric):
            return Batch(columns, np.arange(len(columns[0]))), len(columns[0])
        return layout.by_csv(block, chosen, dialect, notes)

    def batches(chosen: list[int], numeric: Collection[int]) -> Iterator[Batch]:
        done, typed = layout.header.above + 1, () if "." in grouping or dialect.decimal == "comma" else numeric
        try:
            for batch, rows in ahead(partial(parse, chosen, typed), _blocks(path, dialect.encoding, skipped)):
                yield Batch(batch.columns, np.add(batch.rows, done))
                done += rows
        except _Fault as fault:
            raise InputError(f"{path}, row {done + fault.args[0]} {fault.args[1]}") from None

    return Sheet(str(path), layout.header.names, batches, grouping, notes=notes)
