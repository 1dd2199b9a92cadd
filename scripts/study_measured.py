"""Measure what weights, known errors and gaps cost the default model, as docs/accuracy.md reports it.

python scripts/study_measured.py DATA_FOLDER [clusters] [gaps]

A simulated cluster has 50 normal velocities, and its label is the logarithm of their spread, which spans a factor of 4.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import softmax
from scipy.stats import gmean, norm
from shared_data import SIMULATED, RealSet, real_scores, real_set, simulated_split
from study_auto import each, fitted
from timing import print_header, print_row

from phasenet.estimators import BagRegressor

TRAIN, TEST, SIZE, SEEDS = 1000, 2000, 50, range(3)
LABELS, TYPICAL, FIELD = np.linspace(np.log(300), np.log(1200), 101), 600.0, 2500.0
# The range of each bag's typical error in training and in testing, as multiples of the typical spread.
ERRORS = {
    "errors of 0.1 to 2 spreads": ((0.1, 2), (0.1, 2)),
    "trained without errors": ((0, 0), (0.1, 2)),
    "trained on errors of 1 to 2, given none": ((1, 2), (0, 0)),
}


def with_errors(case: str, rng: np.random.Generator, v: np.ndarray) -> tuple[np.ndarray, dict, np.ndarray]:
    """Return the bags, the estimator's roles, and the test points' densities under each label."""
    low, high = np.repeat(ERRORS[case], [TRAIN, TEST], 0).T[..., None]
    e = TYPICAL * (rng.uniform(low, high) * rng.uniform(0.5, 1.5, v.shape)).clip(low, high)
    v = rng.normal(v, e)
    densities = norm.pdf(v[TRAIN:, :, None], 0, np.hypot(np.exp(LABELS), e[TRAIN:, :, None]))
    return np.stack([v, e], -1), {"errors": {0: 1}}, densities


def with_interlopers(case: str, rng: np.random.Generator, v: np.ndarray) -> tuple[np.ndarray, dict, np.ndarray]:
    """Each galaxy is a member with its own known probability, and otherwise has a uniform velocity."""
    p = rng.beta(1.5, 0.5, v.shape)
    v = np.where(rng.random(v.shape) < p, v, rng.uniform(-FIELD, FIELD, v.shape))
    own, share = v[TRAIN:, :, None], p[TRAIN:, :, None]
    densities = share * norm.pdf(own, 0, np.exp(LABELS)) + (1 - share) * (abs(own) < FIELD) / (2 * FIELD)
    return np.stack([v, p], -1), {"weight": 1}, densities


def cluster(case: str, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    warnings.simplefilter("ignore")  # as a mere feature, new errors are out of range
    y = rng.uniform(LABELS[0], LABELS[-1], TRAIN + TEST)
    v = rng.normal(size=(len(y), SIZE)) * np.exp(y)[:, None]
    X, roles, densities = (with_errors if case in ERRORS else with_interlopers)(case, rng, v)
    best, truth = softmax(np.log(densities + 1e-300).sum(1), 1) @ LABELS, y[TRAIN:]
    model, plain = (BagRegressor(random_state=0, **own).fit(X[:TRAIN], y[:TRAIN]) for own in (roles, {}))
    ratios = [np.linalg.norm(own.predict(X[TRAIN:]) - truth) / np.linalg.norm(best - truth) for own in (model, plain)]
    lower, upper = model.predict_interval(X[TRAIN:])
    return [*ratios, ((lower <= truth) & (truth <= upper)).mean()]


def clusters() -> None:
    cases = [*ERRORS, "interlopers"]
    found = np.reshape(each(cluster, np.repeat(cases, len(SEEDS)).tolist(), [*SEEDS] * len(cases)), (len(cases), -1, 3))
    print_header("Simulated clusters", "RMSE over the true likelihood's", "As a mere feature", "Coverage")
    for case, (ours, plain, covered) in zip(cases, found.mean(1), strict=True):
        print_row([case, f"{ours:.3f}", f"{plain:.2f}", f"{covered:.0%}"])


def gap_error(folder: Path, name: str, share: float) -> float:
    """Return the five-fold error with a share of the training and test bags' cells emptied at random."""
    if name in SIMULATED:
        data = simulated_split(folder, name).train.dataset
        numbers = np.arange(len(data.bags))
        data = RealSet([bag.numpy() for bag in data.bags], data.targets[:, 0], False, numbers, numbers % 5)
    else:
        data = real_set(folder, name)
    rng, found = np.random.default_rng(0), []
    data = data._replace(bags=[np.where(rng.random(bag.shape) < share, np.nan, bag) for bag in data.bags])
    for fold in range(5):
        model, test = fitted(data.take(data.folds != fold)), data.take(data.folds == fold).bags
        found.append(model.predict_proba(test) if data.classes else model.predict(test))
    return data.error(np.concatenate(found)[data.folds.argsort(kind="stable").argsort()])


def gaps(folder: Path) -> None:
    names = ["reflectance", *real_scores(folder).index]
    whole, gappy = np.reshape(each(partial(gap_error, folder), names * 2, np.repeat([0, 0.1], len(names))), (2, -1))
    print_header("Data set", "Error with gaps, over that without")
    for row in zip([*names, "Mean of the observed sets"], [*gappy / whole, gmean((gappy / whole)[1:])], strict=True):
        print_row(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    given = parser.parse_args()
    parts = {"clusters": clusters, "gaps": partial(gaps, given.data)}
    for name in given.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
