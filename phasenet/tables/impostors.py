"""What would pass for data: a spreadsheet's totals, row numbers, fill values among the labels, and their copies."""

import math
import re
from itertools import compress, product

import numpy as np
import torch

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import BLOCK_VALUES, Floats
from phasenet.tables.dataset import Dataset

__all__ = ["refuse_row_numbers", "refuse_suspect_labels", "refuse_totals"]

FEWEST_ROWS = 30  # from here on, measurements do not fill half of a range of integers without a tie
WILD = 8  # times the other labels' whole range, by which a label is beyond them
STEADY, RESTATING = 0.02, 0.999  # a copy of a label has less spread in a bag than between them, and this correlation
_TOTAL = re.compile(r"(grand |sub ?-?)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def refuse_totals(bags: Bags, ids: list[str], features: int, title: str) -> None:
    """Raise an error at totals, which would pass for a bag of one point or, without bags, for a last point."""
    single = np.flatnonzero(np.diff(bags.host_offsets) == 1)
    for bag in single:
        if _TOTAL.fullmatch(ids[bag]):
            raise InputError(f"{title}: the one row of bag {ids[bag]!r} looks like a totals row: delete it")
    if len(bags.points) > 5 and (len(bags) == 1 or len(bags) - 1 in single):
        last, rest = bags.points[-1, :features], bags.points[:-1, :features]
        if last.allclose(rest.sum(0), rtol=1e-6, atol=0) and ((last > rest.amax(0)) | (last < rest.amin(0))).any():
            raise InputError(f"{title}: the last row is the sum of the others, like a totals row: delete it")


def _wild_value(labels: Floats) -> tuple[float, float, float] | None:
    """Return one of the two lowest or highest values that is far beyond all others, and the others' range."""
    values = np.unique(labels)
    for below, above in product(range(3), repeat=2):
        rest, ends = values[below : len(values) - above], [*values[:below][-1:], *values[len(values) - above :][:1]]
        if ends and len(rest) >= 8:
            low, high = rest[[0, -1]]
            # Positive labels may span decades, so there it also has to stand out on that scale.
            reach = max(high + WILD * (high - low), high * high / low if low > 0 else 0)
            if low == 0:
                reach = max(reach, high * high / rest[1])
            if all(end < low - WILD * (high - low) or end > reach for end in ends):
                return ends[0], low, high
    return None


def refuse_suspect_labels(dataset: Dataset) -> None:
    """Raise an error at a wild label, or at a feature that was not named and only restates a label."""
    _refuse_wild_labels(dataset)
    if not dataset.unnamed:
        return
    sample = dataset.everything()[np.random.default_rng(0).permutation(len(dataset.bags))]
    bags = next(sample.blocks()).to("cpu", torch.float64)
    means = bags.observed_means()
    within = (bags.points - bags.per_point(means)).square().nanmean(0).sqrt()
    steady = within < STEADY * (means - means.nanmean(0)).square().nanmean(0).sqrt()
    for name, values in compress(zip(dataset.schema.names, means.numpy().T, strict=True), steady.tolist()):
        known = np.isfinite(values)
        for target, labels in zip(dataset.schema.targets, sample.targets[: len(bags)][known].T, strict=True):
            if name in dataset.unnamed and _restates(values[known], labels, bool(dataset.schema.classes)):
                raise InputError(
                    f"the column {name!r} only restates the label {target!r}, so a model would learn nothing from the "
                    "points: remove it or, if new bags will really have it, name it among the covariates"
                )


def _restates(values: Floats, labels: Floats, classes: bool) -> bool:
    """Return whether the values put the labels in order, or keep each class in one run, beyond what luck would."""
    counts = np.unique(labels, return_counts=True)[1]
    log_luck = sum(map(math.lgamma, counts + 1)) - math.lgamma(len(labels) + 1)
    if log_luck + math.lgamma((len(counts) if classes else 2) + 1) > math.log(1e-4):
        return False
    if classes:
        ends = np.array(sorted((own.min(), own.max()) for own in (values[labels == c] for c in np.unique(labels))))
        return bool((ends[:-1, 1] < ends[1:, 0]).all())
    ranks = [np.sort(own).searchsorted(own) + np.sort(own).searchsorted(own, "right") for own in (values, labels)]
    return bool(max(abs(np.corrcoef(ranks)[0, 1]), abs(np.corrcoef(values, labels)[0, 1])) > RESTATING)


def _refuse_wild_labels(dataset: Dataset) -> None:
    """Raise an error at a label such as −999 among values near 1, which would ruin a fit and its scores."""
    for name, labels in zip([] if dataset.schema.classes else dataset.schema.targets, dataset.targets.T, strict=False):
        if found := _wild_value(labels):
            bag = int(np.argmax(labels == found[0]))
            raise InputError(
                f"the label {name!r} of bag {repr(dataset.ids[bag]) if dataset.ids else bag} is {found[0]:g}, far "
                f"beyond the others, which run from {found[1]:g} to {found[2]:g}. Mend it, or leave the bag out: in a "
                f"table, with dataset.missing=[{float(found[0])!r}] dataset.drop_missing=true"
            )


def refuse_row_numbers(bags: Bags, features: list[str | None], title: str, option: str) -> None:
    """Raise an error at a column of distinct, closely spaced integers. In a sorted table it gives the label away.

    Features that are ``None`` are passed over.
    """
    points, count = bags.points.numpy(), len(bags.points)
    head = np.sort(points[:1024, : len(features)], 0)
    suspects = (head % 1 == 0).all(0) & np.diff(head, axis=0).all(0) & (count >= FEWEST_ROWS)
    for position in np.flatnonzero(suspects & [name is not None for name in features]):
        column = points[:, position]
        if (span := column.max() - (lowest := column.min())) < 2 * count:
            seen = np.zeros(int(span) + 1, bool)
            for block in np.array_split(column, -(-count // BLOCK_VALUES)):
                seen[(block - lowest).astype(np.int64)] = True
            if seen.sum() == count:
                raise InputError(
                    f"{title}: the column {features[position]!r} only numbers the rows, and would mislead as a "
                    f"feature: delete it, or name the columns to use with {option}=[...]"
                )
