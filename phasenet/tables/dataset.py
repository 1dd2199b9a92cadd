"""Labelled bags, and selections of them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phasenet.errors import InputError, unseen_category
from phasenet.ops.bags import BLOCK_BAGS, Bags, sample_points
from phasenet.ops.tensors import BLOCK_VALUES, Floats, Integers, runs
from phasenet.schema import Schema, arrange, composed, find_column
from phasenet.tables.packing import with_columns

__all__ = ["Dataset", "Subset"]

LARGEST_BAG = 2**27  # points × features; training takes each bag whole


def _recoded(bags: Bags, column: int, names: list[str] | None, known: list[str] | None, where: str) -> Bags:
    """Renumber a column's categories as a model knows them."""
    if names is None or known is None:
        raise InputError(
            f"{where} {'is' if names else 'is not'} categorical, unlike in training: set categorical alike"
        )
    for name in (name for name in names if name not in known):
        raise unseen_category(where, name, known)
    codes, points = bags.points.new_tensor([*map(known.index, names), torch.nan]), bags.points.clone()
    points[:, column] = codes[points[:, column].nan_to_num(-1).long()]
    return bags.with_points(points)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Bags in raw units with their labels.

    Attributes:
        targets: Shape ``(B, T)``; for classification, positions in ``schema.classes``.
        ids: Each bag's name, as its source writes it.
        groups: A name or number for each bag. Bags that share one are never split up.
        assigned: For each bag "train", "validation" or "test", where the source gives a split.
        note: The data's credit, and what else whoever reads a result should know.
        gaps: The share of missing values in each feature that has any.
        applied: What the reader did to the stored values.
        unnamed: The features that were taken without being asked for.
        options: Those of ``load_dataset`` that give these bags again, if any do.
    """

    name: str
    schema: Schema
    bags: Bags
    targets: Floats
    ids: list[str]
    groups: NDArray[Any] | None = None
    assigned: NDArray[np.str_] | None = None
    simulated: bool = False
    note: str = ""
    gaps: dict[str, float] = field(default_factory=dict)
    applied: list[str] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (
            self.schema.targets
            and (sizes := np.diff(self.bags.host_offsets)).max() * self.bags.num_features > LARGEST_BAG
        ):
            raise InputError(
                f"bag number {sizes.argmax()} has {sizes.max()} points, "
                f"beyond the limit of {LARGEST_BAG} values in one bag: sample it"
            )

    @property
    def title(self) -> str:
        """The name to show: that of the user's file, if there is one. It says so if the data is simulated."""
        if path := self.options.get("path"):
            return "/".join(Path(path).parts[-2 if "*" in Path(path).name else -1 :])
        return f"{self.name} (simulated)" if self.simulated else self.name

    @property
    def remarks(self) -> list[str]:
        """What a reader should know of the columns."""
        shares = ", ".join(f"{name} {100 * share:.2g}%" for name, share in self.gaps.items())
        names = ", ".join(self.schema.left_out)
        left_out = f"Left out, as constant within every bag: {names}. To use one, name it as a covariate."
        applied = [f"In reading, {'; '.join(self.applied)}."] * bool(self.applied)
        return applied + [f"Missing values: {shares}."] * bool(shares) + [left_out] * bool(names)

    def fingerprint(self, points: bool = False) -> str:
        """Return a hash of the bags' names and labels and, if asked, of their sizes and a sample of their points."""
        parts = [
            self.targets,
            *([self.bags.host_offsets, self.everything().sample_points().float().numpy(force=True)] if points else []),
        ]
        return hashlib.sha256("\0".join(self.ids).encode() + b"".join(part.tobytes() for part in parts)).hexdigest()

    def matching(self, schema: Schema) -> "Dataset":
        """Return the data set with a model's features, found by name, and any targets and classes that it has."""
        own, targets, where = self.schema, self.targets, f"the data set {self.name}"
        for option in own.reading.keys() & schema.reading.keys():
            found, known = own.reading[option], schema.reading[option]
            if found != known and (
                option != "units" or any(known.get(name, unit) != unit for name, unit in found.items())
            ):
                raise InputError(
                    f"{where} has {option}={found}, but the model was trained with {known}: make them alike"
                )
        order = [find_column(name, own.names, where) for name in schema.names]
        bags = with_columns(self.bags, order)
        for column, name in enumerate(schema.names):
            if (written := own.categories.get(own.names[order[column]])) != schema.categories.get(name):
                bags = _recoded(bags, column, written, schema.categories.get(name), f"in {where}, {name!r}")
        if not schema.targets:
            return replace(self, schema=replace(schema, bag=own.bag), bags=bags, targets=targets[:, :0])
        if len(schema.targets) != len(own.targets):
            raise InputError(f"the model predicts {schema.targets}, but the data set's targets are {own.targets}")
        if set(schema.targets) == set(own.targets):
            targets = arrange(targets, own.targets, schema.targets, where)
        if schema.classes or own.classes:
            known, theirs = ([composed(name) for name in names] for names in (schema.classes, own.classes))
            if unknown := set(theirs or ["(numbers)"]) - set(known):
                raise InputError(
                    f"the data set has labels that the model was not trained on: {', '.join(sorted(unknown)[:10])}"
                )
            targets = np.array([float(known.index(name)) for name in theirs])[targets.astype(int)]
        schema = replace(schema, bag=own.bag, group=own.group, split=own.split)
        return replace(self, schema=schema, bags=bags, targets=targets)

    def everything(self) -> "Subset":
        """Select all the bags."""
        return Subset(self, np.arange(len(self.bags)))


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of a data set's bags. Points are copied only a block at a time, so the whole may exceed memory."""

    dataset: Dataset
    index: Integers

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: slice | Integers | NDArray[np.bool_]) -> "Subset":
        return Subset(self.dataset, self.index[key])

    def __add__(self, other: "Subset") -> "Subset":
        return Subset(self.dataset, np.concatenate([self.index, other.index]))

    @cached_property
    def targets(self) -> Floats:
        return self.dataset.targets[self.index]

    @cached_property
    def sizes(self) -> Integers:
        return self.dataset.bags.host_offsets[self.index + 1] - self.dataset.bags.host_offsets[self.index]

    @property
    def weighted(self) -> bool:
        """Whether the bags carry weights of their own, as opposed to in a column."""
        return self.dataset.bags.weights is not None

    @property
    def width(self) -> int:
        """The most columns that a point has, raw or encoded."""
        return max(self.dataset.bags.num_features, self.dataset.schema.width)

    @property
    def groups(self) -> NDArray[Any]:
        """Each bag's group. Without any, each bag is its own."""
        return self.index if self.dataset.groups is None else self.dataset.groups[self.index]

    @property
    def ids(self) -> list[str]:
        return [self.dataset.ids[i] for i in self.index]

    def gather(self) -> Bags:
        """Copy all the selected bags."""
        return self.dataset.bags[self.index]

    def blocks(self, width: int = 0) -> Iterator[Bags]:
        """Copy the selected bags a few at a time, as :meth:`Bags.blocks` does."""
        parts = runs(self.sizes, BLOCK_BAGS, BLOCK_VALUES // max(self.width, width))
        return (self[part].gather() for part in parts)

    def sample_bags(self, count: int = 1024) -> Bags:
        """Return up to ``count`` of the bags, and no more than fit in a block; always the same ones."""
        return next(self[np.random.default_rng(0).permutation(len(self))[:count]].blocks())

    def thinned_bags(self, count: int = 1024) -> Bags:
        """Return up to ``count`` of the bags, however large, with every k-th point so that they fit in a block."""
        chosen, schema, parts = self[np.random.default_rng(0).permutation(len(self))[:count]], self.dataset.schema, []
        if (stride := -(-int(chosen.sizes.sum()) * self.width // BLOCK_VALUES)) == 1:
            return chosen.gather()
        for block in chosen.blocks():
            block = block.filled(schema.mask(schema.covariates, "covariates"))
            column = block.points[:, schema.names.index(schema.weight)] if schema.weight else None
            weights = block.reweighted(column).weights
            present = torch.ones_like(block.points[:, 0], dtype=torch.bool) if weights is None else weights > 0
            before = present.cumsum(0) - present.long()
            kept = present & ((before - block.per_point(before[block.offsets[:-1]])) % stride == 0)
            weights = None if block.weights is None else block.weights[kept]
            parts.append(Bags.from_sizes(block.points[kept], block.sums(kept).long(), weights, gaps=True))
        return Bags.joined(parts)

    def sample_points(self) -> Tensor:
        """See :func:`phasenet.ops.bags.sample_points`."""
        return sample_points(self.dataset.bags, self.index)
