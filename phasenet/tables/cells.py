"""Turning a column's cells into numbers or into codes for names."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from phasenet.errors import InputError, NotANumber, unseen_category
from phasenet.ops.tensors import LARGEST, Floats, Integers
from phasenet.schema import composed
from phasenet.tables.dialect import Dialect
from phasenet.tables.sheet import as_arrow

__all__ = ["Categories", "Classes", "Names", "Numbers", "Place", "changes", "is_words", "missing_cells", "take"]


FEW_WORDS = 32
_MARKS = {"point": ".", "comma": ","}
_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_NUMERIC = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"


@dataclass(frozen=True)
class Place:
    """Says, for a message, where the i-th of some cells is. ``column`` is the name that they were asked for by."""

    column: str
    describe: Callable[[int], str]

    def __call__(self, at: int) -> str:
        return self.describe(at)


def _is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _plain(cells: Any) -> pa.Array:
    cells = as_arrow(cells)
    if pa.types.is_dictionary(cells.type):
        return _plain(cells.dictionary).take(cells.indices)
    cells = pc.run_end_decode(cells) if pa.types.is_run_end_encoded(cells.type) else cells
    return cells.cast(pa.string()) if cells.type in (pa.string_view(), pa.binary()) else cells


def _first(flags: pa.BooleanArray) -> int:
    return pc.index(flags, True).as_py()


def is_words(names: Collection[str], most: float = FEW_WORDS) -> bool:
    """Return whether a column's distinct cells are a few words, and so not numbers with a bad cell among them."""
    return 0 < len(set(names) - {*_MISSING.to_pylist()}) <= most and not any(re.match(r"\W*\d", name) for name in names)


def changes(columns: list[pa.Array]) -> Integers:
    """Return the first row, and each row that may differ from the one before in any of the columns."""
    rows = len(columns[0])
    try:
        stored = (own.indices if pa.types.is_dictionary(own.type) else _plain(own) for own in columns)
        differs = reduce(pc.or_, (pc.not_equal(own[1:], own[:-1]) for own in stored))
    except pa.ArrowNotImplementedError:
        return np.arange(rows)
    later = pc.indices_nonzero(differs.fill_null(True) if differs.null_count else differs).to_numpy().astype(np.int64)
    return np.concatenate([[0], later + 1])


def take(cells: pa.Array, rows: Integers) -> pa.Array:
    """Return some of a column's cells. Arrow cannot select from string views."""
    return (cells if pa.types.is_dictionary(cells.type) else _plain(cells)).take(rows)


def missing_cells(values: Floats, place: Place, dialect: Dialect, allowed: bool = False) -> NDArray[np.bool_]:
    """Flag the rows to drop for a column's missing values. Refuse those that may not stay, like absurd ones."""
    if (wild := np.abs(values) >= LARGEST).any():
        value = float(values[at := int(wild.argmax())])
        advice = f"if it is a fill value, set {dialect.option('missing')}=[{value!r}]; if it is real, change its unit"
        raise InputError(f"{place(at)} is {value:g}: {advice if np.isfinite(value) else 'mend or empty the cell'}")
    if (missing := np.isnan(values)).any() and not (dialect.drop_missing or allowed):
        raise InputError(
            f"{place(int(missing.argmax()))} is empty or marked as missing: fill it in, delete the row, or set "
            f"{dialect.option('drop_missing')}=true"
        )
    return missing & dialect.drop_missing


class Numbers:
    """Reads a table's numeric columns, with NaN for a missing value. Call :meth:`finish` after the last batch.

    Attributes:
        grouping: If the file being read is text, the marks that may separate thousands in it.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.marks: dict[str, str] = {}  # a cell that shows each decimal mark
        self.sure: set[str] = set()  # the marks that some cell shows to be decimal
        self.grouping = ","

    def read(self, cells: Any, place: Place) -> Floats:
        """Return floats of either width and byte order, which may be a view of the cells."""
        if type(cells) is not np.ndarray or cells.dtype.char not in "fd":
            cells = _plain(cells)
            kind = cells.type
            if _is_text(cells):
                cells = self._parse(cells, place)
            elif not (kind in (pa.bool_(), pa.null()) or any(test(kind) for test in _NUMERIC)):
                message = f"{place(0)} holds {kind} values, not numbers: convert the column or leave it out"
                raise NotANumber(message, place.column)
            elif self.grouping and self.dialect.decimal is None and "." not in self.sure:  # it was parsed from text
                self._note(".", cells[:1024].cast(pa.string()), place)
            cells = (
                cells if cells.type in (pa.float32(), pa.float64()) else cells.cast(pa.float64(), safe=False)
            ).to_numpy(False)
        if self.dialect.missing:  # a fill value was rounded to its column's precision when it was stored
            with np.errstate(over="ignore"):
                cells = np.where(np.isin(cells, np.array(self.dialect.missing, cells.dtype)), np.nan, cells)
        return cells

    def finish(self) -> None:
        """Refuse a file whose decimal mark is unclear."""
        advice = f"set {self.dialect.option('decimal')}=comma if a comma marks decimals, and otherwise to point"
        if len(self.marks) == 2:
            raise InputError(f"{self.marks[',']}, but {self.marks['.']}: write all numbers alike, or {advice}")
        for mark in self.marks.keys() - self.sure:
            raise InputError(f"{self.marks[mark]}, where {mark!r} could mark decimals or thousands: {advice}")

    def _parse(self, cells: pa.Array, place: Place) -> pa.Array:
        if self.dialect.decimal is None:
            self._note(".", cells, place)
        if self.dialect.decimal != "comma":
            try:
                return cells.cast(pa.float64())
            except pa.ArrowInvalid:
                pass
        text = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
        if self.dialect.decimal is None:
            self._note(",", cells, place)
        else:
            mark = _MARKS[self.dialect.decimal]
            # With decimal points, 753 556 is more likely two numbers than one.
            thousands = "[,\u00a0\u202f]" if mark == "." else "[. \u00a0\u202f]"
            grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{mark}]\d*)?$")
            text = pc.if_else(grouped, pc.replace_substring_regex(text, thousands, ""), text)
            text = pc.replace_substring_regex(text, thousands, "?")  # any other use of the wrong mark is an error
        text = pc.replace_substring(text, ",", ".")
        text = pc.replace_substring_regex(text, r"(\d)[dD]([+-]\d+)$", r"\1e\2")  # Fortran's exponents
        text = pc.if_else(pc.or_(pc.is_in(pc.utf8_lower(text), _MISSING), pc.equal(text, "--")), None, text)
        if (at := _first(pc.invert(pc.match_substring_regex(text, _NUMBER)))) >= 0:
            cell = cells[at].as_py()
            advice = f"to leave the column out, name the others in {self.dialect.option('features')}"
            if re.fullmatch(r"\s*[+−-]?\d{1,3}(([.,\u00a0\u202f]\d{3})+([.,]\d*)?|( \d{3})+,\d*)\s*", cell):
                option = self.dialect.option("decimal")
                advice = f"if it has thousands separators, set {option}=point, or to comma for decimal commas"
            elif pc.match_substring_regex(text, _NUMBER).true_count:
                advice = "write one number there, or NA if it is missing, or take the row out if it is not data"
            raise NotANumber(f"{place(at)} is {cell[:80]!r}, which is not a number: {advice}", place.column)
        return text.cast(pa.float64())

    def _note(self, mark: str, cells: pa.Array, place: Place) -> None:
        if mark in self.sure or (at := _first(marked := pc.match_substring(cells, mark))) < 0:
            return
        self.marks.setdefault(mark, f"{place(at)} is {cells[at].as_py()!r}")
        like_thousands = rf"^\s*[+−-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$"
        if (
            mark not in (self.grouping or ",")
            or pc.match_substring_regex(cells.filter(marked), like_thousands).false_count
        ):
            self.sure.add(mark)


class Names:
    """Numbers a column's distinct values in order of first appearance, less outer spaces and in Unicode's form NFC."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        # Scattered rows bring the same values in every batch, and Arrow recognises them far faster than Python.
        self.recent, self.recent_codes = pa.nulls(0), np.empty(0)

    def read(self, cells: pa.Array, place: Place) -> Floats:
        """Return each cell's code, and NaN for an empty one."""
        cells = _plain(cells)
        if self.recent.type != cells.type or len(self.recent) > 4 * len(cells):
            self.recent, self.recent_codes = cells[:0], np.empty(0)
        try:
            encoded = pa.concat_arrays([self.recent, cells]).dictionary_encode(null_encoding="encode")
            new = encoded.dictionary[len(self.recent) :]
            if pa.types.is_floating(new.type):
                new = pc.if_else(pc.is_nan(new), None, new)
            names = pc.utf8_trim_whitespace(new.cast(pa.string())).to_pylist()
        except pa.ArrowException:
            raise InputError(f"{place(0)} holds {cells.type} values, which cannot serve as names") from None
        known = self.codes
        codes = [known.setdefault(name, len(known)) if name else math.nan for name in self._tidy(names)]
        self.recent, self.recent_codes = encoded.dictionary, np.concatenate([self.recent_codes, codes])
        return self.recent_codes.take(encoded.indices.to_numpy()[-len(cells) :])

    def code(self, name: str) -> float:
        """Return one name's code."""
        return float(self.codes.setdefault(self._tidy([name.strip()])[0] or name, len(self.codes)))

    def _tidy(self, names: list[str | None]) -> list[str | None]:
        return [name and composed(name) for name in names]


class Classes(Names):
    """Numbers class labels. Unlike a bag's name, a label can be marked as missing, and 1.0 is the label 1."""

    def __init__(self, dialect: Dialect) -> None:
        super().__init__()
        self.words, self.fill_values = {*_MISSING.to_pylist()} - {"none"}, dialect.missing

    def _tidy(self, names: list[str | None]) -> list[str | None]:
        def tidy(name: str) -> str | None:
            if name.casefold() in self.words or (re.match(_NUMBER, name) and float(name) in self.fill_values):
                return None
            return re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)

        return [name and tidy(name) for name in super()._tidy(names)]


class Categories(Classes):
    """Numbers a feature's names. If a model's are given, they keep their numbers and no other is taken."""

    def __init__(self, dialect: Dialect, known: list[str] | None) -> None:
        super().__init__(dialect)
        self.known, self.codes = (
            known,
            {composed(name): code for code, name in enumerate(known or [])},
        )

    def read(self, cells: pa.Array, place: Place) -> Floats:
        codes = super().read(cells, place)
        if self.known is not None and len(self.codes) > len(self.known):
            raise unseen_category(
                place(int((codes == len(self.known)).argmax())), list(self.codes)[len(self.known)], self.known
            )
        return codes
