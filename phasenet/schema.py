"""The names that tie a model to the columns of a table."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from phasenet.errors import InputError
from phasenet.options import Options

__all__ = ["Schema", "column_names", "default_names", "find_column", "normalise"]


def column_names(table: Any) -> list[str] | None:
    """Return a data frame's column names, and ``None`` for an array."""
    return [str(name) for name in table.columns] if hasattr(table, "columns") else None


def default_names(count: int) -> list[str]:
    """Return the names of features that were given none."""
    return [f"x{position}" for position in range(count)]


def normalise(name: str) -> str:
    """Return what is left of a column's name when letter case, spaces and underscores are ignored."""
    return "".join(name.casefold().replace("_", " ").split())


def find_column(wanted: str, names: Sequence[str], where: str) -> int:
    """Return the position of a column: the one with exactly that name, or else the only one with a like name."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if normalise(name) == normalise(wanted)]
    if len(found) > 1:
        raise InputError(f"{where} has {len(found)} columns that could be {wanted!r}: rename all but one")
    if not found:
        shown = ", ".join(map(repr, names[:30])) + (", …" if len(names) > 30 else "")
        advice = "".join(f"Did you mean {name!r}?" for name in difflib.get_close_matches(wanted, names, 1, 0.75))
        raise InputError(
            f"{where} has no column {wanted!r}: its columns are {shown}. {advice or 'Rename one, or ask for another'}"
        )
    return found[0]


@dataclass(frozen=True)
class Schema(Options):
    """What a data set's columns are called and how a model reads them.

    Attributes:
        features: The points' columns, in order.
        targets: The labels' columns.
        bag: The column that says which bag a row is in.
        absolute: The features whose absolute value a model uses.
        classes: For classification, the names that the one target's values 0, 1, … stand for.
    """

    features: list[str]
    targets: list[str]
    bag: str = "bag"
    absolute: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    @property
    def num_outputs(self) -> int:
        """The number of classes, or else of targets."""
        return len(self.classes or self.targets)

    def __post_init__(self) -> None:
        self.mask(self.absolute, "absolute")

    def mask(self, names: Iterable[str], option: str) -> list[bool]:
        """Return, for each feature, whether it is among the names that an option gives."""
        chosen = {find_column(name, self.features, f"{option}: the list of features") for name in names}
        return [i in chosen for i in range(len(self.features))]
