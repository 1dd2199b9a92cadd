"""A tuned plrr and glrr fit beside the same grid done with NumPy and RidgeCV, on five splits."""

import argparse
import time

import numpy as np
from scipy.spatial.distance import pdist
from shared_data import SIMULATED, simulated_split
from sklearn.linear_model import RidgeCV
from timing import print_header, print_row

from phasenet.estimators import BagRegressor
from phasenet.models import model_settings


class UsualWay:
    """float64 features bag by bag for each bandwidth, and RidgeCV's leave-one-out error to choose."""

    def __init__(self, model: str, random_state: int) -> None:
        self.settings, self.rng = model_settings(model), np.random.default_rng(random_state)

    def features(self, bags: list[np.ndarray], w: np.ndarray) -> np.ndarray:
        rows = []
        for bag in bags:
            angles = (bag - self.mean) / self.std @ w
            cos, sin = np.cos(angles).mean(0), np.sin(angles).mean(0)
            length = np.hypot(cos, sin) if self.settings.name == "plrr" else 1
            rows.append(np.concatenate([cos / length, sin / length]))
        return np.array(rows) / np.sqrt(w.shape[1])

    def fit(self, bags: list[np.ndarray], y: np.ndarray) -> "UsualWay":
        points = np.concatenate(bags)
        self.mean, self.std = points.mean(0), points.std(0)
        median = np.sqrt(np.median(pdist(self.rng.choice(points, 500) / self.std, "sqeuclidean")) / 2)
        draw = self.rng.normal(size=(points.shape[1], self.settings.num_frequencies))
        grid = [draw / (median * bandwidth) for bandwidth in self.settings.bandwidths]
        fits = [(RidgeCV(self.settings.penalties).fit(self.features(bags, w), y), w) for w in grid]
        self.ridge, self.w = max(fits, key=lambda fit: fit[0].best_score_)
        return self

    def predict(self, bags: list[np.ndarray]) -> np.ndarray:
        return self.ridge.predict(self.features(bags, self.w))


def main(arguments: argparse.Namespace) -> None:
    BagRegressor("plrr").fit(np.random.default_rng(0).normal(size=(9, 9, 1)), np.arange(9))  # load the kernels
    print_header("simulated data", "model", "seconds", "usual way", "ratio", "test RMSE", "usual way")
    for name in SIMULATED:
        for model in ("plrr", "glrr"):
            results = []
            for seed in range(5):
                split = simulated_split(arguments.data, name, seed)
                parts = split.fitting, split.test
                (train, y), (test, truth) = (([bag.numpy() for bag in p.gather()], p.targets[:, 0]) for p in parts)
                for estimator in (
                    BagRegressor(model, calibration_fraction=0, accelerator="cpu", random_state=seed),
                    UsualWay(model, seed),
                ):
                    time.sleep(0.5)  # the other's BLAS threads spin for a while
                    start = time.perf_counter()
                    estimator.fit(train, y)
                    results.append(
                        (time.perf_counter() - start, np.sqrt(np.mean((estimator.predict(test) - truth) ** 2)))
                    )
            ours, usual = np.array(results[::2]), np.array(results[1::2])
            seconds = np.median(ours[:, 0]), np.median(usual[:, 0])
            print_row([name, model, *seconds, seconds[1] / seconds[0], ours[:, 1].mean(), usual[:, 1].mean()])
