"""Signs that rows come in groups, such as subjects, which the user has not named."""

import re
from typing import Any

import numpy as np
from scipy import optimize, stats

from phasenet.ops.tensors import Floats
from phasenet.twosample.dependence import sort_keys

__all__ = ["id_like", "named_like_an_id", "stepping_column"]

WINDOWS, SHORTEST = (4, 6, 10, 16, 25, 40, 100, 250), 5
FALSE_ALARMS = 0.004  # at most; the windows overlap, so about half of that
_ID = re.compile(
    r"(?i:(^|[\W_])(id|subj(ect)?|patient|donor|participant|person|individual|user|animal|mouse|specimen|sample)"
    r"([\W_]?(id|no|nr|num(ber)?|code|name))?$)|[a-z]I[Dd]$"
)


def named_like_an_id(name: str) -> bool:
    """Return whether a column's name says that it tells subjects apart."""
    return _ID.search(name) is not None


def _tame(samples: list[Floats]) -> list[Floats]:
    """Bound the values, so that a few wild ones make no step."""
    pooled = np.concatenate([own[:: 1 + len(own) // 2000] for own in samples])
    low, centre, high = np.quantile(pooled, [0.1, 0.5, 0.9], 0)
    return [np.tanh((own - centre) / np.where(high > low, (high - low) / 2, 1)) for own in samples]


def _beyond_a_trend(means: Floats) -> Floats:
    """Return each column's sum of squares about the best fit that only rises, or only falls."""
    return np.array(
        [
            min(np.square(own - optimize.isotonic_regression(own).x).sum() for own in (column, -column))
            for column in means.T
        ]
    )


def _surprise(squares: Any, freedom: float) -> Floats:
    """Return about minus the logarithm of a χ² statistic's p-value, however small that is."""
    return np.minimum(-stats.chi2.logsf(squares, freedom), squares / 2 + 1)


def stepping_column(samples: list[Floats]) -> int | None:
    """Return a column whose level steps up and down along both samples' rows, and not alike in the two.

    Sorting moves a level one way, or in the same way in both samples. Runs of rows from one subject do neither.
    """
    keys = [sort_keys(np.diff(own, axis=0)) for own in samples]
    for column in np.flatnonzero(keys[0] | keys[1]):
        values = [np.unique(own[:, column]) for own in samples]
        many = max(len(found) / len(own) for found, own in zip(values, samples, strict=True)) > 0.2
        if (
            many or len(np.intersect1d(values[0], values[1])) > min(map(len, values)) / 2
        ):  # or it may number the subjects
            return None
    samples, found = _tame(samples), []
    variances = [np.square(np.diff(own, axis=0)).mean(0) / 2 + 1e-12 for own in samples]
    for count in (count for count in WINDOWS if count * SHORTEST <= max(map(len, samples))):
        curves = [
            (np.array([part.mean(0) for part in np.array_split(own, count)]), variance * count / len(own))
            for own, variance in zip(samples, variances, strict=True)
            if len(own) >= count * SHORTEST
        ]
        freedom = count - np.log(count) - 1  # about what a trend through mere noise leaves
        squares = sum(_beyond_a_trend(means) / error for means, error in curves)
        steps = gaps = _surprise(squares, len(curves) * freedom)
        if len(curves) == 2:
            gaps = _surprise(_beyond_a_trend(curves[0][0] - curves[1][0]) / (curves[0][1] + curves[1][1]), freedom)
        found.append((steps, gaps))
    if not found:
        return None
    steps, gaps = np.max(found, 0)
    steps[gaps < steps / 10] = 0
    return int(steps.argmax()) if steps.max() > np.log(len(steps) * len(found) / FALSE_ALARMS) else None


def id_like(samples: list[Floats], names: list[str]) -> list[str]:
    """Return the columns of repeated whole numbers that are named like an id, or are evenly used and set the others."""
    rows, found = np.concatenate([own[:: 1 + len(own) // 5000] for own in samples]), []
    for column in np.flatnonzero((rows == rows.round()).all(0)):
        _, codes, counts = np.unique(rows[:, column], return_inverse=True, return_counts=True)
        if not 2 <= len(counts) <= len(rows) / 2:
            continue
        if not named_like_an_id(names[column]):
            if len(counts) < 5 or counts.std() > 0.4 * counts.mean() or len(names) == 1:
                continue
            others = np.delete(_tame([rows])[0], column, 1)
            means = np.stack([np.bincount(codes, own) / counts for own in others.T], 1)
            errors = (
                ((others - means[codes]).var(0) + 1e-12) * np.mean(1 / counts) * len(rows) / (len(rows) - len(counts))
            )
            if stats.chi2.sf(_beyond_a_trend(means) / errors, len(counts) - 1).min() * len(names) > 1e-4:
                continue
        found.append(names[column])
    return found
