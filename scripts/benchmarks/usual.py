"""The ridge models as they are usually written, with pandas, NumPy and scikit-learn. It imports nothing of phasenet.

As a script it is the peer of the commands: python usual.py train|predict|evaluate FILE SETTINGS_AS_JSON
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.linear_model import RidgeCV


class UsualWay:
    """float64 features bag by bag for each bandwidth, and RidgeCV's leave-one-out error to choose."""

    def __init__(self, settings: dict, random_state: int) -> None:
        self.settings, self.rng = settings, np.random.default_rng(random_state)

    def features(self, bags: list[np.ndarray], w: np.ndarray) -> np.ndarray:
        rows = []
        for bag in bags:
            angles = (bag - self.mean) / self.std @ w
            cos, sin = np.cos(angles).mean(0), np.sin(angles).mean(0)
            length = np.hypot(cos, sin) if self.settings["name"] == "plrr" else 1
            rows.append(np.concatenate([cos / length, sin / length]))
        return np.array(rows) / np.sqrt(w.shape[1])

    def fit(self, bags: list[np.ndarray], y: np.ndarray) -> "UsualWay":
        points = np.concatenate(bags)
        self.mean, self.std = points.mean(0), points.std(0)
        median = np.sqrt(np.median(pdist(self.rng.choice(points, 500) / self.std, "sqeuclidean")) / 2)
        draw = self.rng.normal(size=(points.shape[1], self.settings["num_frequencies"]))
        grid = [draw / (median * bandwidth) for bandwidth in self.settings["bandwidths"]]
        fits = [(RidgeCV(self.settings["penalties"]).fit(self.features(bags, w), y), w) for w in grid]
        self.ridge, self.w = max(fits, key=lambda fit: fit[0].best_score_)
        return self

    def predict(self, bags: list[np.ndarray]) -> np.ndarray:
        return self.ridge.predict(self.features(bags, self.w))


def grouped(frame: pd.DataFrame) -> tuple[list[np.ndarray], np.ndarray]:
    """Return a table's bags and labels, without a data frame for each bag."""
    numbers = pd.factorize(frame["bag"])[0]
    points, y = frame.drop(columns=["bag", "y"]).to_numpy(), frame["y"].to_numpy()
    if (np.diff(numbers) < 0).any():
        order = numbers.argsort(kind="stable")
        points, y = points[order], y[order]
    stops = np.bincount(numbers).cumsum()
    return np.split(points, stops[:-1]), y[stops - 1]


def main(job: str, file: str, settings: str) -> None:
    (bags, y), kept, rng = grouped(pd.read_parquet(file)), Path("usual.pickle"), np.random.default_rng(0)
    test = len(bags) // 5
    if job == "train":  # on the share of the bags that the command trains and validates on
        fitting = slice(test + len(bags) // 10, None)
        kept.write_bytes(pickle.dumps(UsualWay(json.loads(settings), 0).fit(bags[fitting], y[fitting])))
    model = pickle.loads(kept.read_bytes())
    if job == "predict":
        pd.Series(model.predict(bags)).to_csv("usual.csv")
        return
    for level in [0, *[0.1, 0.25, 0.5, 1, 2, 3] * 2]:
        deviations = model.std * np.sqrt(level * rng.random((test, len(model.std))))
        noisy = [bag + own * rng.normal(size=bag.shape) for bag, own in zip(bags, deviations, strict=False)]
        print(level, np.sqrt(np.mean((model.predict(noisy) - y[:test]) ** 2)))


if __name__ == "__main__":
    main(*sys.argv[1:])
