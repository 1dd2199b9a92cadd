"""Checking that a data set's values suit their columns' roles, wherever they came from."""

from dataclasses import replace

import torch
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import all_finite
from phasenet.tables.dataset import Dataset

__all__ = ["MOST_CATEGORIES", "surveyed", "too_many_categories"]

MOST_CATEGORIES = 256
_UNTRAINED = "the model was trained with no gaps in that column: fill it in, or drop the point"


def too_many_categories(name: str) -> str:
    """Say that a column cannot be categorical."""
    return f"the column {name!r} has more than {MOST_CATEGORIES} categories: merge some, or leave it out"


def _survey(dataset: Dataset, bags: Bags, done: int, why: str) -> Tensor:
    """Return the number of gaps in each column of a block that starts at bag ``done``."""
    schema, points = dataset.schema, bags.points

    def bag_name(bag: int) -> str:
        return f"bag {dataset.ids[done + bag]!r}" if dataset.ids else f"bag {done + bag}"

    def refuse(flags: Tensor, names: list[str], reason: str) -> None:
        for row, column in (flags & flags.new_tensor([name in names for name in schema.names])).nonzero()[:1].tolist():
            (bag, point), value = bags.locate(row), points[row, column]
            found = (
                "empty or marked as missing"
                if value.isnan()
                else "different"
                if names is schema.covariates
                else f"{value:g}"
            )
            raise InputError(
                f"column {schema.names[column]!r} is {found} at point {point} of {bag_name(bag)}, but {reason}"
            )

    if schema.weight:
        refuse(~(points >= 0), [schema.weight], "a weight must be 0 or more: mend it, or drop the point")
        for bag in (bags.means()[:, schema.names.index(schema.weight)] == 0).nonzero()[:1, 0].tolist():
            raise InputError(f"the weights in column {schema.weight!r} are all zero in {bag_name(bag)}: leave it out")
    if schema.errors:
        advice = "an error is a standard deviation: mend it or, if it is a fill value, declare it as missing"
        refuse(points < 0, list(schema.errors.values()), advice)
    if schema.covariates:
        refuse(bags.unsteady(), schema.covariates, "a covariate has one value in a bag: mend it, or make it a feature")
    if all_finite(points):
        return torch.zeros(bags.num_features, dtype=torch.int64)
    if schema.covariates:
        points = bags.filled(schema.mask(schema.covariates, "covariates")).points
    refuse(points.isnan(), [name for name in schema.names if schema.gaps is not None and name not in schema.gaps], why)
    return points.isnan().sum(0).cpu()


def surveyed(dataset: Dataset, why: str = _UNTRAINED) -> Dataset:
    """Return a data set with its share of gaps in each column. ``why`` says why one that is not allowed is refused."""
    schema, counts, done = dataset.schema, torch.zeros((), dtype=torch.int64), 0
    for block in dataset.bags.blocks():
        counts, done = counts + _survey(dataset, block, done, why), done + len(block)
    rows = len(dataset.bags.points)
    gaps = {name: count / rows for name, count in zip(schema.names, counts.tolist(), strict=True) if count}
    if schema.gaps is not None:
        return replace(dataset, gaps=gaps) if gaps else dataset
    for name in schema.names:
        if gaps.get(name) == 1:
            raise InputError(f"the column {name!r} has no values at all: leave it out")
        if len(schema.categories.get(name, [])) > MOST_CATEGORIES:
            raise InputError(too_many_categories(name))
    return replace(dataset, schema=replace(schema, gaps=gaps), gaps=gaps)
