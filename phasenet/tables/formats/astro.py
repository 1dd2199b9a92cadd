"""Astronomers' tables, through astropy: FITS, ECSV, VOTable, IPAC, and those of CDS and SExtractor."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.errors import needed
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats.columns import array_sheet, ragged
from phasenet.tables.formats.layout import open_stream
from phasenet.tables.sheet import Sheet, only_fitting

__all__ = ["open_ascii", "open_fits", "open_votable", "table_sheet"]


def table_sheet(title: str, table: Any) -> Sheet:
    """Return an astropy ``Table``'s columns. One of varying length holds a bag in each row."""
    arrays = {}
    for name, column in table.columns.items():
        if hasattr(column, "dtype"):  # unlike times and coordinates
            values = np.asarray(column)
            values = np.ma.array(values, mask=column.mask) if np.any(getattr(column, "mask", False)) else values
            plain = values.dtype != object or isinstance(next(iter(np.ma.getdata(values)), ""), str | bytes)
            arrays[name] = values if plain else ragged(name, list(values))
    sheet, units = array_sheet(title, arrays), {name: getattr(table[name], "unit", None) for name in arrays}
    return replace(
        sheet, units={own: str(unit) for name, unit in units.items() if str(unit or "") for own in sheet.spread(name)}
    )


def _chosen(path: Path, tables: list[tuple[int, str, list[str]]], wanted: Sequence[str], dialect: Dialect) -> int:
    """Given each table's number, name and columns, return the number of the one to read."""
    names = [name.casefold() for _, name, _ in tables]
    labels = {
        name if name and names.count(name.casefold()) == 1 else str(number): (number, columns)
        for number, name, columns in tables
        if dialect.part is None or dialect.part.casefold() in (str(number), name.casefold())
    }
    return labels[only_fitting(path, {label: own[1] for label, own in labels.items()}, wanted, dialect)][0]


def _mask_nulls(table: Any, hdu: Any, text: bool) -> None:
    """astropy reads a text table's null integers as 0, and looks for a binary one's after it has scaled them."""
    for column in hdu.columns:
        stored = hdu.data.view(np.ndarray)[column.name]
        if text:
            nulls = np.isin(np.strings.strip(stored), [b"", str(column.null or "").strip().encode()])
        elif column.null is None or not (column.bzero or column.bscale) or not (nulls := stored == column.null).any():
            continue
        table[column.name] = np.ma.array(np.asarray(table[column.name]), mask=nulls)


def open_fits(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open the extension that the option ``part`` names or numbers, or else the one that has the wanted columns."""
    fits, tables = needed("astropy.io.fits", "astro"), needed("astropy.table", "astro")
    with fits.open(path, character_as_bytes=True) as file:
        found = [
            (i, own.name, own.columns.names)
            for i, own in enumerate(file)
            if isinstance(own, fits.TableHDU | fits.BinTableHDU)
        ]
        hdu = file[_chosen(path, found, wanted, dialect)]
        try:
            data, text = hdu.data, isinstance(hdu, fits.TableHDU)
        except TypeError:
            raise ValueError("it is shorter than its header says") from None
        table = (
            tables.Table({name: data[name] for name in data.names})
            if text
            else tables.Table.read(hdu, mask_invalid=False, unit_parse_strict="silent")
        )
        _mask_nulls(table, hdu, text)
        return table_sheet(str(path), table)


def open_votable(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a VOTable. One of several tables is chosen as a FITS extension is, counting from 1."""
    tables = list(needed("astropy.io.votable", "astro").parse(str(path), verify="ignore").iter_tables())
    found = [(i, own.name or "", [field.name for field in own.fields]) for i, own in enumerate(tables, 1)]
    return table_sheet(str(path), tables[_chosen(path, found, wanted, dialect) - 1].to_table(use_names_over_ids=True))


def open_ascii(kind: str, path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open one of the kinds of text table that describe their own columns."""
    with open_stream(path, dialect.encoding) as stream:
        lines = [line.decode("utf-8-sig") for line in stream.read().splitlines()]
    return table_sheet(str(path), needed("astropy.io.ascii", "astro").read(lines, format=kind, guess=False))
