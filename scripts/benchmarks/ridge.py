"""A tuned plrr and glrr fit beside the same grid done with NumPy and RidgeCV, on three splits."""

import argparse
import time

import numpy as np
from shared_data import SIMULATED, simulated_split
from timing import print_header, print_row

from benchmarks.usual import UsualWay
from phasenet.estimators import BagRegressor
from phasenet.models import model_settings


def main(arguments: argparse.Namespace) -> None:
    BagRegressor("plrr").fit(np.random.default_rng(0).normal(size=(9, 9, 1)), np.arange(9))  # load the kernels
    print_header("simulated data", "model", "seconds", "usual way", "ratio", "test RMSE", "usual way")
    for name in SIMULATED:
        for model in ("plrr", "glrr"):
            results = []
            for seed in range(3):
                split = simulated_split(arguments.data, name, seed)
                parts = split.fitting, split.test
                (train, y), (test, truth) = (([bag.numpy() for bag in p.gather()], p.targets[:, 0]) for p in parts)
                for estimator in (
                    BagRegressor(model, calibration_fraction=0, accelerator="cpu", random_state=seed),
                    UsualWay(model_settings(model).plain(), seed),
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
