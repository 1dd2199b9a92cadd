"""Dividing bags into parts for training, validation, calibration and testing."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from phasenet.errors import InputError
from phasenet.options import Fraction, Options, Seed, Share
from phasenet.tables.dataset import Dataset, Subset

__all__ = ["Parts", "Split", "SplitOptions", "assigned_parts", "divide", "hold_out", "split_dataset"]

CALIBRATION_BAGS = 10, 1000  # fewer cannot give a 90% interval, and more barely improve it
FEW_BAGS, TEST_FRACTION = 500, 0.2  # below that many, a share of the bags gives too rough a score


@dataclass(frozen=True)
class SplitOptions(Options):
    section: ClassVar[str] = "dataset."
    test_fraction: Share | None
    validation_fraction: Fraction
    calibration_fraction: Share
    split_seed: Seed


@dataclass(frozen=True)
class Parts:
    """The bags that a fit may use: to train on, to stop and tune on, and, if any, to set its intervals by."""

    train: Subset
    validation: Subset
    calibration: Subset | None

    @property
    def fitting(self) -> Subset:
        """All these parts together."""
        return self.train + self.validation + self.calibration if self.calibration else self.train + self.validation


@dataclass(frozen=True)
class Split(Parts):
    """Without test bags, a model is scored by cross-validation."""

    test: Subset | None


def divide(bags: Subset, shares: list[float], seed: int) -> list[Subset]:
    """Deal bags at random into non-empty parts, about in proportion to ``shares``.

    A group stays in one part, and each class is spread over the parts in the same proportions.
    """
    _, first, unit = np.unique(bags.groups, return_index=True, return_inverse=True)
    counts = np.bincount(unit)
    if len(counts) < len(shares):
        what, total = (
            "bags" if bags.dataset.groups is None else "groups",
            len(np.unique(bags.dataset.everything().groups)),
        )
        advice = "use more, or fewer folds" if what == "bags" else "use more or smaller groups, or fewer folds"
        raise InputError(
            f"too few {what}: {total} are not enough to train, validate and score on separate ones: {advice}"
        )
    order = np.random.default_rng(seed).permutation(len(counts))
    if bags.dataset.schema.classes:  # space each class evenly along the order
        labels, position = bags.targets[first[order], 0], np.empty(len(order))
        for members in (labels == label for label in np.unique(labels)):
            position[members] = (np.arange(members.sum()) + 0.5) / members.sum()
        order = order[position.argsort(kind="stable")]
    middles = counts[order].cumsum() - counts[order] / 2
    cuts = middles.searchsorted(np.cumsum(shares)[:-1] / sum(shares) * len(bags))
    steps = np.arange(1, len(shares))
    cuts = np.maximum.accumulate((cuts - steps).clip(0, len(counts) - len(shares))) + steps  # leave no part empty
    part = np.empty(len(counts), np.int64)
    part[order] = cuts.searchsorted(np.arange(len(counts)), "right")
    return [bags[part[unit] == number] for number in range(len(shares))]


def hold_out(bags: Subset, validation: float | Subset, calibration: float, seed: int) -> Parts:
    """Hold out shares of some bags for validation, unless those bags are given, and for a regression's calibration."""
    fewest, most = CALIBRATION_BAGS
    if bags.dataset.schema.classes or calibration * len(bags) < fewest:
        calibration = 0
    shares = {
        "validation": 0 if isinstance(validation, Subset) else validation,
        "calibration": min(calibration, most / len(bags)),
    }
    shares = {"train": 1 - sum(shares.values()), **{name: share for name, share in shares.items() if share}}
    if shares["train"] <= 1e-9:
        raise InputError("the fractions that are held out leave no bags to train on")
    parts = dict(zip(shares, divide(bags, list(shares.values()), seed), strict=True))
    return Parts(
        parts["train"], validation if isinstance(validation, Subset) else parts["validation"], parts.get("calibration")
    )


def assigned_parts(dataset: Dataset) -> dict[str, Subset]:
    """Return the bags that a data set assigns to train, which by default are all, and to any other part."""
    bags = dataset.everything()
    if dataset.assigned is None:
        return {"train": bags}
    if "train" not in dataset.assigned:
        raise InputError("the split column assigns no bags to train")
    return {str(name): bags[dataset.assigned == name] for name in np.unique(dataset.assigned)}


def split_dataset(dataset: Dataset, options: SplitOptions) -> Split:
    """Use the parts that the data set assigns, and draw the others from its training bags."""
    fraction = options.test_fraction
    if fraction is None:
        few = len(dataset.bags) < FEW_BAGS and dataset.assigned is None and not dataset.simulated
        fraction = 0 if few else TEST_FRACTION
    given = assigned_parts(dataset) if fraction else {"train": dataset.everything()}
    rest = given["train"]
    if fraction and "test" not in given:
        rest, given["test"] = divide(rest, [1 - fraction, fraction], options.split_seed)
    scale = 1 / (1 - fraction)  # the fractions are of all the bags
    validation = given.get("validation") or scale * options.validation_fraction
    parts = hold_out(rest, validation, scale * options.calibration_fraction, options.split_seed)
    return Split(parts.train, parts.validation, parts.calibration, given.get("test"))
