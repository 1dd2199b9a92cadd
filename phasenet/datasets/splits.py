"""Dividing bags into training, validation and test parts."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from phasenet.datasets.dataset import Dataset, Subset
from phasenet.errors import InputError
from phasenet.options import Fraction, Options, Seed

__all__ = ["Split", "SplitOptions", "divide", "split_dataset"]


@dataclass(frozen=True)
class SplitOptions(Options):
    section: ClassVar[str] = "dataset."
    test_fraction: Fraction
    validation_fraction: Fraction
    split_seed: Seed


@dataclass(frozen=True)
class Split:
    train: Subset
    validation: Subset
    test: Subset


def divide(bags: Subset, shares: list[float], seed: int) -> list[Subset]:
    """Deal bags at random into non-empty parts, about in proportion to ``shares``. A group stays in one part."""
    groups = bags.dataset.groups
    unit = np.arange(len(bags)) if groups is None else np.unique(groups[bags.index], return_inverse=True)[1]
    counts = np.bincount(unit)
    if len(counts) < len(shares):
        what = "bags" if groups is None else "groups of bags"
        raise InputError(f"too few {what} to train and validate on: {len(counts)} cannot make {len(shares)} parts")
    order = np.random.default_rng(seed).permutation(len(counts))
    middles = counts[order].cumsum() - counts[order] / 2
    cuts = middles.searchsorted(np.cumsum(shares)[:-1] / sum(shares) * len(bags))
    steps = np.arange(1, len(shares))
    cuts = np.maximum.accumulate((cuts - steps).clip(0, len(counts) - len(shares))) + steps  # leave no part empty
    part: NDArray[np.int64] = np.empty(len(counts), np.int64)
    part[order] = cuts.searchsorted(np.arange(len(counts)), "right")
    return [bags[part[unit] == number] for number in range(len(shares))]


def split_dataset(dataset: Dataset, options: SplitOptions) -> Split:
    """Use the parts that the data set assigns, and draw the others from its training bags."""
    shares = {"validation": options.validation_fraction, "test": options.test_fraction}
    shares = {"train": 1 - sum(shares.values()), **shares}
    if shares["train"] <= 0:
        raise InputError("dataset.test_fraction and dataset.validation_fraction leave no bags to train on")
    rest, parts = dataset.everything(), {}
    if dataset.assigned is not None:
        parts = {name: rest[dataset.assigned == name] for name in ("validation", "test") if name in dataset.assigned}
        rest = rest[dataset.assigned == "train"]
    drawn = {name: share for name, share in shares.items() if name not in parts}
    return Split(**parts, **dict(zip(drawn, divide(rest, list(drawn.values()), options.split_seed), strict=True)))
