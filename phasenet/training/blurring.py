"""Copies of bags with more known error, so that a model meets a range of errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from phasenet.datasets import Subset
from phasenet.nn.errors import typical_spreads
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats, on_host

__all__ = ["Blurred", "with_blurred_copies"]

LEAST, MOST = 0.2, 2.5  # of the added errors, as multiples of a column's typical spread in a bag


@dataclass(frozen=True, eq=False)
class Blurred(Subset):
    """Bags that get errors whenever they are read, and whose columns of errors say so.

    Attributes:
        levels: The typical error that each bag gets in each column of errors.
    """

    levels: Floats

    def __getitem__(self, key: Any) -> "Blurred":
        return Blurred(self.dataset, self.index[key], self.levels[key])

    def __add__(self, other: Any) -> "Blurred":
        return Blurred(
            self.dataset, np.concatenate([self.index, other.index]), np.concatenate([self.levels, other.levels])
        )

    def gather(self) -> Bags:
        bags, schema = super().gather(), self.dataset.schema
        rng, points = np.random.default_rng([len(self), *self.index[:4]]), bags.points.double()
        levels, ranges = (own.repeat(self.sizes, 0) for own in (self.levels, rng.uniform(0, 1.5, (len(self), 1))))
        added = torch.from_numpy(levels * np.exp(ranges * rng.uniform(-1, 1, ranges.shape))).to(points)
        columns = list(dict.fromkeys(schema.errors.values()))
        for name, column in schema.errors.items():
            draws = torch.from_numpy(rng.standard_normal(len(points))).to(points)
            points[:, schema.names.index(name)] += added[:, columns.index(column)] * draws
        positions = [*map(schema.names.index, columns)]
        points[:, positions] = points[:, positions].hypot(added)
        return bags.with_points(points)


def with_blurred_copies(bags: Subset, sample: Bags, rng: np.random.Generator) -> Blurred:
    """Return the bags as they are and twice more, with errors that suit the spreads in a sample of bags."""
    schema = bags.dataset.schema
    features = {column: schema.names.index(name) for name, column in schema.errors.items()}
    spreads = on_host(typical_spreads(sample.with_points(sample.points[:, list(features.values())].double())))
    levels = LEAST * (MOST / LEAST) ** rng.random((3 * len(bags), 1)) * spreads
    levels[: len(bags)] = 0
    return Blurred(bags.dataset, np.tile(bags.index, 3), levels)
