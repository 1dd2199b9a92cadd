"""How a text table's lines become rows: its separator, its header, and the cells that the header leaves out."""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from phasenet.errors import InputError
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.header import HEAD_ROWS, Header, find_header, is_number
from phasenet.tables.sheet import count_columns

__all__ = ["ALIGNED", "NONE", "Layout", "RowFault", "find_layout", "open_stream", "split_lines"]

GLANCE = 10  # rows, which settle the layout of a plain table
ALIGNED, NONE = " ", "\x1f"  # as separators: any run of spaces and tabs, and one that no text has


class _Record(NamedTuple):
    cells: list[str]
    hashed: bool
    lines: int  # up to its end


class RowFault(Exception):
    """Has the position of a row in its block, and what is wrong with it."""


def open_stream(path: Path, encoding: str = "utf-8") -> io.BufferedReader:
    """Open a file, compressed or not, as UTF-8 bytes."""
    if encoding == "utf-8" and path.suffix != ".gz":
        return path.open("rb")
    return io.BufferedReader(pa.transcoding_input_stream(pa.input_stream(path), encoding, "utf-8"))


def split_lines(lines: Iterable[bytes], separator: str) -> Iterator[_Record]:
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
                raise RowFault(position, "opens a quote that is never closed: close it")
        else:
            cells = line.split(None if separator == ALIGNED else separator)
        yield _Record([cell.strip() for cell in cells], hashed, end)


@dataclass(frozen=True)
class Layout:
    """How a file's lines become rows.

    Attributes:
        start: The number of bytes above the data.
        padding: The empty cells that end each row, and that the header has no names for.
        row_names: Whether each row starts with a cell that the header has no name for.
        hashed: Whether all the first rows start with ``#``, which is then part of a name.
        merit: Is highest for the right separator.
    """

    separator: str
    header: Header
    start: int
    padding: int
    row_names: bool
    hashed: bool
    merit: tuple[int, ...]

    @classmethod
    def of(cls, head: list[bytes], separator: str, wanted: Sequence[str], dialect: Dialect) -> "Layout":
        records: list[_Record] = []
        with suppress(RowFault):  # the head may end inside a quoted cell
            records.extend(split_lines(head, separator))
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
        start = sum(map(len, head[: records[header.above - 1].lines])) if header.above else 0
        return cls(
            separator, replace(header, names=names), start, padding, len(names) > len(header.names), not rows, merit
        )

    def evident(self, wanted: Sequence[str]) -> bool:
        """Return whether no other separator could do better."""
        return self.merit == (count_columns(wanted, wanted), True, True, True, True)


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


def _likeliest(head: list[bytes], wanted: Sequence[str], dialect: Dialect) -> Layout:
    marks = "\t;| " + NONE + "," if dialect.decimal == "comma" else "\t;|, " + NONE  # among equals, the first wins
    text = b"".join(head[-HEAD_ROWS:]).decode()
    marks = "".join(mark for mark in marks if mark in text or mark == NONE or (mark == ALIGNED and "\t" in text))
    if dialect.separator and len(marks := dialect.separator.replace("\\t", "\t")) != 1:
        raise InputError(f"separator must be one character, but got {marks!r}")
    layouts = []
    for mark in marks:
        layouts.append(Layout.of(head, mark, wanted, dialect))
        if layouts[-1].evident(wanted):
            break
    return max(layouts, key=lambda layout: layout.merit)


def find_layout(path: Path, wanted: Sequence[str], dialect: Dialect) -> Layout:
    """Return a file's layout, given the names of some columns that it should have."""
    for rows in (GLANCE, HEAD_ROWS):
        head = _head(path, dialect.encoding, rows)
        mark = len(BOM_UTF8) * b"".join(head[:1]).startswith(BOM_UTF8)
        layout = _likeliest([line[mark:] for line in head[:1]] + head[1:], wanted, dialect)
        if layout.evident(wanted) and layout.header.above == 1 and b"#" not in head[0]:
            break
    layout.header.check(path, dialect)
    return replace(layout, start=layout.start + mark)
