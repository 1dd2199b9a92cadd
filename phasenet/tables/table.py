"""What is asked of the reader, and what it gives."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from phasenet.bags import Bags
from phasenet.tensors import Floats

__all__ = ["Columns", "Table"]


@dataclass(frozen=True)
class Columns:
    """Which columns to read.

    Attributes:
        bag: Says which bag a row is in. With ``None``, each file is a bag.
        features: The points' columns. ``None`` takes all that have no other use.
        numbers: Numeric columns with one value for each bag.
        texts: Columns of names with one value for each bag.
        tags: Columns of names with a value for each row. Their codes follow the features in each point.
        ignored: Columns that are not features, if the table has them.
        classes: Whether the first of the texts holds class labels.
    """

    bag: str | None
    features: list[str] | None
    numbers: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    classes: bool = False

    @property
    def named(self) -> list[str]:
        """The columns that a table has to have."""
        return [*filter(None, [self.bag]), *(self.features or []), *self.numbers, *self.texts, *self.tags]


@dataclass(frozen=True)
class Table:
    """A table's bags, in order of first appearance, with a row of ``numbers`` and of ``texts`` for each."""

    title: str
    bags: Bags
    ids: list[str]
    bag_column: str
    features: list[str]
    numbers: Floats
    texts: NDArray[np.str_]
    dropped: int
