"""The benchmark data, given the folder that holds it. docs/accuracy.md says where each set comes from.

It has ``simulated/<name>.parquet``, ``real/<name>.parquet``, and the peers' errors in ``real/scores.csv``.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyarrow.parquet import read_schema

from phasenet.datasets import Split, load_split

# Both files are simulated. They are frozen, so that figures do not move when the package's simulators do.
SIMULATED = {"reflectance": "aod", "clusters": "log_mass"}


def simulated_split(folder: Path, name: str, split_seed: int = 0) -> Split:
    """Split ``simulated/<name>.parquet`` as ``train`` would, with every feature named."""
    path = folder / "simulated" / f"{name}.parquet"
    features = [column for column in read_schema(path).names if column not in ("bag", SIMULATED[name])]
    return load_split("table", path=path, bag="bag", target=SIMULATED[name], features=features, split_seed=split_seed)


class RealSet(NamedTuple):
    """An observed data set. Classes are numbered from 0."""

    bags: list[np.ndarray]
    y: np.ndarray
    classes: bool
    groups: np.ndarray
    folds: np.ndarray

    def take(self, chosen: np.ndarray) -> "RealSet":
        bags = [self.bags[i] for i in np.flatnonzero(chosen)]
        return RealSet(bags, self.y[chosen], self.classes, self.groups[chosen], self.folds[chosen])

    def error(self, predicted: np.ndarray) -> float:
        """Return out-of-fold predictions' RMSE over the training mean's. For classes, that is on probabilities."""
        truth = np.eye(self.y.max() + 1)[self.y] if self.classes else self.y
        means = np.array([truth[self.folds != fold].mean(0) for fold in range(5)])[self.folds]
        return float(np.linalg.norm(predicted - truth) / np.linalg.norm(means - truth))


def real_scores(folder: Path) -> pd.DataFrame:
    """Return the peers' recorded errors, with a row for each observed data set."""
    return pd.read_csv(folder / "real" / "scores.csv", index_col="name")


def real_set(folder: Path, name: str) -> RealSet:
    """Read ``real/<name>.parquet``, which has the columns bag, target, group and fold, and then the features."""
    grouped = pd.read_parquet(folder / "real" / f"{name}.parquet").groupby("bag")
    bags = [rows.drop(columns=["bag", "target", "group", "fold"]).to_numpy(np.float32) for _, rows in grouped]
    y, groups, folds = (grouped[column].first().to_numpy() for column in ("target", "group", "fold"))
    classes = y.dtype == object
    return RealSet(bags, np.unique(y, return_inverse=True)[1] if classes else y.astype(float), classes, groups, folds)
