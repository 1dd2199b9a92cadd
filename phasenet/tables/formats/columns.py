"""Arrays as a table's columns, whatever file or object they are in.

A vector is a column under its own name. A matrix's columns are ``name_0``, ``name_1``, …, or ``0``, ``1``, … if it is
the only array. A table of records keeps its fields' names. An array of bags, dense or ragged, gains a column ``bag``,
and the other arrays may then have a row for each bag.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from phasenet.errors import InputError
from phasenet.ops.tensors import Integers, runs
from phasenet.tables.sheet import Batch, Sheet, batch_rows, has_columns

__all__ = ["Lazy", "array_sheet", "ragged"]


@dataclass(frozen=True)
class Lazy:
    """An array whose rows are fetched a slice at a time. With ``sizes``, each row is a bag, and gives its points."""

    shape: tuple[int, ...]
    fetch: Callable[[slice], Any]
    sizes: Integers | None = None

    def __getitem__(self, rows: slice) -> Any:
        return self.fetch(rows)


class _Column(NamedTuple):
    array: str
    field: str | None
    position: int


def ragged(name: str, cells: Iterable[Any]) -> Any:
    """Return a vector of objects as a column, if each is text or one number, or else as bags.

    Matrices have a point in each row, unless only their numbers of columns differ.
    """
    parts = [np.ma.asanyarray(cell) if np.ma.is_masked(cell) else np.asarray(cell) for cell in cells]
    if all(part.size <= 1 for part in parts):
        values = [part.item() if part.size and not np.ma.is_masked(part) else None for part in parts]
        kinds = {isinstance(value, str | bytes) for value in values if value is not None}
        if len(kinds) < 2:
            return np.array(values, object)
        return np.array(
            [value if value is None or isinstance(value, str) else f"{value:.17g}" for value in values], object
        )

    def refuse(_: slice) -> None:
        raise InputError(f"the ragged array {name!r} {fault}")

    filled = [part for part in parts if part.size]
    if all(part.size == max(part.shape, default=1) for part in filled):
        parts = [part.reshape(-1, 1) for part in parts]
    elif len({part.shape[1:] for part in filled}) > 1:
        parts = [part.T for part in parts]
    shapes, fault = {part.shape[1:] for part in parts if part.size}, ""
    if len(shapes) > 1 or any(part.ndim != 2 or part.dtype.kind not in "biuf" for part in parts if part.size):
        fault = "must hold a matrix of numbers for each bag, all with the same features: save it so, or leave it out"
    elif len(filled) < len(parts):
        fault = (
            f"is empty in row {[part.size for part in parts].index(0) + 1}: every bag needs a point, so remove that one"
        )
    if fault:
        return Lazy((len(parts),), refuse, np.ones(len(parts), np.int64))
    join: Any = np.ma.concatenate if any(map(np.ma.is_masked, parts)) else np.concatenate
    return Lazy((len(parts), *shapes.pop()), lambda rows: join(parts[rows]), np.array([len(part) for part in parts]))


def array_sheet(title: str, arrays: Mapping[str, Any], labels: Mapping[str, Sequence[str]] | None = None) -> Sheet:
    """Return arrays, or anything with a shape and slices, as a table. ``labels`` names some matrices' columns."""
    arrays, names, columns = dict(arrays), list[str](), list[_Column]()
    for name, array in arrays.items():
        kind = getattr(array, "dtype", None)
        for field in getattr(kind, "names", None) or [None]:
            width = math.prod(array.dtype[field].shape if field else array.shape[1:])
            prefix = f"{field or name}_" if field or len(arrays) > 1 else ""
            names += (labels or {}).get(name) or (
                [f"{prefix}{i}" for i in range(width)] if width > 1 else [field or name]
            )
            columns += [_Column(name, field, position) for position in range(width)]
    bagged = {name: own.sizes for name, own in arrays.items() if isinstance(own, Lazy) and own.sizes is not None}
    spare = []
    if bagged and not has_columns(names, ["bag"]):
        arrays["bag"], spare = np.arange(len(next(iter(bagged.values())))), [len(names)]
        names, columns = [*names, "bag"], [*columns, _Column("bag", None, 0)]

    def batches(chosen: list[int], numeric: Collection[int]) -> Iterator[Batch]:
        used: dict[str, list[int]] = {}
        for position in chosen:
            used.setdefault(columns[position].array, []).append(position)
        lengths = {arrays[name].shape[0] for name in used}
        sizes = [bagged[name] for name in used if name in bagged]
        if len(lengths) > 1 or any(not np.array_equal(own, sizes[0]) for own in sizes):
            shapes = ", ".join(f"{name} {arrays[name].shape}" for name in used)
            raise InputError(f"{title}: the arrays have different numbers of rows ({shapes}): name the features to use")
        step, done = batch_rows(sum(math.prod(arrays[name].shape[1:]) for name in used)), 0
        for rows in runs(sizes[0], step, step) if sizes else (slice(i, i + step) for i in range(0, max(lengths), step)):
            cells = {}
            for name, positions in used.items():
                block, wanted = arrays[name][rows], [columns[position].position for position in positions]
                if hasattr(block, "toarray"):  # of a sparse matrix, only the columns that are asked for
                    block, wanted = (
                        (block if wanted == [*range(block.shape[1])] else block[:, wanted]).toarray(),
                        [*range(len(wanted))],
                    )
                for position, k in zip(positions, wanted, strict=True):
                    values = block[field] if (field := columns[position].field) else block
                    values = values if getattr(values, "ndim", 1) == 1 else values.reshape(len(values), -1)[:, k]
                    cells[position] = values.repeat(sizes[0][rows]) if sizes and name not in bagged else values
            yield Batch(
                [cells[position] for position in chosen], range(done + 1, (done := done + len(cells[chosen[0]])) + 1)
            )

    return Sheet(title, names, batches, aliases=[name.rpartition("/")[2] for name in names], spare=spare)
