"""Each column's role, and finding columns by name."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Literal

from phasenet.errors import InputError, MissingColumn
from phasenet.options import Options

__all__ = [
    "FILE_STEP",
    "SOURCE",
    "Schema",
    "arrange",
    "column_names",
    "composed",
    "default_names",
    "find_column",
    "normalise",
]

# A last feature of this name is not in the table. Reading makes it: FILE_STEP × the number of the file, from 1, plus
# the row's position among that file's rows of data, from 0.
SOURCE, FILE_STEP = "\0source", 2**33
_LISTS = "absolute", "covariates", "categorical"


def column_names(table: Any) -> list[str] | None:
    """Return the column names of a data frame, an ``AnnData`` or a vector of records, and ``None`` for an array."""
    if hasattr(type(table), "dtype"):
        names = getattr(table.dtype, "names", None) if getattr(table, "ndim", 1) == 1 else None
    else:
        names = getattr(
            table, next(filter(partial(hasattr, type(table)), ["column_names", "var_names"]), "columns"), None
        )
    return None if names is None else [str(name) for name in names]


def default_names(count: int) -> list[str]:
    """Return the names of features that were given none."""
    return [f"x{position}" for position in range(count)]


def composed(name: str) -> str:
    """Return a name with its accents in one of Unicode's two forms, NFC."""
    return unicodedata.normalize("NFC", name)


@lru_cache(2**16)
def normalise(name: str) -> str:
    """Return what is left of a column's name when letter case, spaces, underscores and a leading # are ignored."""
    return "".join(composed(name).removeprefix("#").casefold().replace("_", " ").split())


def find_column(wanted: str, names: Sequence[str], where: str) -> int:
    """Return the position of a column: the one with exactly that name, or else the only one with a like name."""
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if normalise(name) == normalise(wanted)]
    if len(found) > 1:
        raise InputError(f"{where} has {len(found)} columns that could be {wanted!r}: rename all but one")
    if not found:
        shown = ", ".join(map(repr, names[:30])) + (", …" if len(names) > 30 else "")
        advice = "".join(f"Did you mean {name!r}?" for name in difflib.get_close_matches(wanted, names, 1, 0.75))
        advice = advice or "Rename one, or ask for another"
        raise MissingColumn(f"{where} has no column {wanted!r}: its columns are {shown}. {advice}", wanted)
    return found[0]


def arrange(table: Any, names: Sequence[str], wanted: Sequence[str], where: str) -> Any:
    """Return the wanted columns, in their order, of an array, a tensor or a data frame whose columns have ``names``."""
    order = [find_column(name, names, where) for name in wanted]
    if order == list(range(len(names))):
        return table
    if hasattr(type(table), "dtype") and column_names(table):  # records, as in astropy
        return table[[names[k] for k in order]]
    if hasattr(type(table), "iloc"):
        return type(table)({k: table.iloc[:, k] for k in order})  # pandas cannot select among big-endian columns
    return table.select(order) if hasattr(type(table), "column_names") else table[:, order]


@dataclass(frozen=True)
class Schema(Options):
    """The role of each column of a table. Reading fills in what is left open, and a model keeps the result.

    Attributes:
        features: The columns that a model reads, in order. ``None`` takes all that have no other use.
        targets: The labels' columns.
        bag: Says which bag a row is in. With ``None``, each file is a bag.
        group: Bags that share its value are never split up.
        split: Assigns each bag to training, validation or testing.
        tags: Columns of names with a value for each row. Their codes follow the features in each point.
        absolute: The features whose absolute value a model uses.
        weight: The feature that holds each point's weight.
        errors: For some features, the one that holds the standard deviation of their values.
        covariates: The features that belong to a bag as a whole.
        categorical: The features that hold names.
        categories: For each of those, the names that its values 0, 1, … stand for.
        gaps: The features that may lack values, with the share that they did. ``None`` reads for a fit, where any may.
        left_out: The columns that were not named, and are constant within every bag.
        missing: Numbers that stand for a missing value.
        reading: What decided the features' values: any units, and options such as an ``AnnData``'s layer.
        task: ``None`` lets the labels decide.
        classes: The names that the one target's values 0, 1, … stand for.
    """

    section: ClassVar[str] = "dataset."
    features: list[str] | None = None
    targets: list[str] = field(default_factory=list)
    bag: str | None = "bag"
    group: str | None = None
    split: str | None = None
    tags: list[str] = field(default_factory=list)
    absolute: list[str] = field(default_factory=list)
    weight: str | None = None
    errors: dict[str, str] = field(default_factory=dict)
    covariates: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    gaps: dict[str, float] | None = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    missing: list[float] = field(default_factory=list)
    task: Literal["regression", "classification"] | None = None
    classes: list[str] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.task == "classification" and len(self.targets) > 1:
            raise InputError("classification takes one dataset.target")

    @property
    def names(self) -> list[str]:
        """The features, once they are known."""
        return self.features or []

    @property
    def with_roles(self) -> list[str]:
        """The columns that one of the features' roles names."""
        roles = *self.errors, *self.errors.values(), *filter(None, [self.weight]), *self.covariates, *self.categorical
        return list(dict.fromkeys(roles))

    @cached_property
    def measured(self) -> list[str]:
        """The features that are a point's own numbers, and so the only ones that noise goes on."""
        others = {self.weight, *self.errors.values(), *self.covariates, *self.categorical}
        return [name for name in self.names if name not in others]

    @property
    def width(self) -> int:
        """The number of columns in an encoded point, which has one for each category."""
        return len(self.measured) + sum(
            len(own) for name, own in self.categories.items() if name not in self.covariates
        )

    @property
    def num_covariates(self) -> int:
        """The number of an encoded bag's covariates: the user's, then one for each error, then one for each gap."""
        given = sum(len(self.categories.get(name, [name])) for name in self.covariates)
        return given + len(self.errors) + len(self.gaps or {})

    @property
    def key(self) -> str:
        """What a table with a row for each bag calls the bags' names."""
        return self.bag or "file"

    @property
    def per_bag(self) -> list[str]:
        """The columns, beside the bag's own, that have one value for each bag."""
        return [*self.targets, *filter(None, (self.group, self.split))]

    @property
    def num_outputs(self) -> int:
        """The number of classes, or else of targets."""
        return len(self.classes or self.targets)

    @cached_property
    def inputs(self) -> "Schema":
        """The roles that a prediction needs."""
        return replace(self, targets=[], group=None, split=None, task=None, classes=[])

    def settled(self, features: list[str]) -> "Schema":
        """Return the schema with these features, and each role written as they are. Roles must not clash."""

        def spelled(role: str, names: Iterable[str]) -> list[str]:
            return [features[find_column(name, features, f"{role}: the list of features")] for name in names]

        lists = {role: list(dict.fromkeys(spelled(role, getattr(self, role)))) for role in _LISTS}
        errors = dict(spelled("errors", pair) for pair in self.errors.items())
        weight = self.weight and spelled("weight", [self.weight])[0]
        found = replace(self, features=features, weight=weight, errors=errors, **lists)  # type: ignore[arg-type]
        taken = [weight, *set(errors.values()), *{*found.covariates, *found.categorical}, *{*errors, *found.absolute}]
        if twice := [name for name in features if taken.count(name) > 1]:
            raise InputError(f"the column {twice[0]!r} has two roles that do not go together: give it one")
        if not set(features) - {weight, *errors.values(), *found.covariates}:
            raise InputError("no column is left to describe the points: name one that varies in a bag, as a feature")
        return found

    def mask(self, names: Iterable[str], option: str) -> list[bool]:
        """Return, for each feature, whether it is among the names that an option gives."""
        chosen = {find_column(name, self.names, f"{option}: the list of features") for name in names}
        return [i in chosen for i in range(len(self.names))]
