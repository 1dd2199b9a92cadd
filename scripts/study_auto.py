"""Measure the default model's accuracy, intervals and time to fit, as docs/accuracy.md reports them.

python scripts/study_auto.py DATA_FOLDER [PART ...] [--figure FILE]

The parts are real, robust, hard and time. Except for time, each job runs on one thread, beside others.
"""

import argparse
import multiprocessing
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peers import PEERS
from scipy.stats import gmean
from shared_data import SIMULATED, RealSet, real_scores, real_set, simulated_split
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits
from timing import print_header, print_row, race

from phasenet.datasets import load_split
from phasenet.estimators import BagClassifier, BagRegressor
from phasenet.evaluation.assessment import assess
from phasenet.evaluation.noise_sweep import NoiseOptions
from phasenet.models import model_settings
from phasenet.reports.figures import label, new_figure
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

SEEDS = range(5)


def one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)


def each(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), initializer=one_thread) as pool:
        return list(pool.map(function, *arguments))


def fitted(data: RealSet, **options: Any) -> Any:
    estimator = (BagClassifier if data.classes else BagRegressor)(**{"random_state": 0} | options, accelerator="cpu")
    return estimator.fit(data.bags, data.y, groups=data.groups)


def on_folds(folder: Path, name: str, **options: Any) -> dict[str, float]:
    """Return the errors, and any intervals' coverage, on clean test bags and with Laplace noise at level 1."""
    data, found, covered = real_set(folder, name), {"clean": [], "noisy": []}, {"clean": [], "noisy": []}
    for fold in range(5):
        train, test, rng = data.take(data.folds != fold), data.take(data.folds == fold), np.random.default_rng(3)
        model, scale = fitted(train, **options), np.concatenate(train.bags).std(0) / 2**0.5
        noisy = [bag + rng.laplace(size=bag.shape) * scale * rng.random(len(scale)) ** 0.5 for bag in test.bags]
        for kind, bags in {"clean": test.bags, "noisy": noisy}.items():
            with warnings.catch_warnings(action="ignore"):  # noisy bags can be out of range
                found[kind].append(model.predict_proba(bags) if data.classes else model.predict(bags))
                if not data.classes:
                    lower, upper = model.predict_interval(bags)
                    covered[kind].extend((lower <= test.y) & (test.y <= upper))
    order = data.folds.argsort(kind="stable").argsort()
    errors = {kind: data.error(np.concatenate(own)[order]) for kind, own in found.items()}
    return errors | {f"{kind} coverage": float(np.mean(own)) for kind, own in covered.items() if own}


def real(folder: Path, figure: Path | None) -> None:
    table = real_scores(folder)
    found = each(partial(on_folds, folder), table.index)
    table["auto"], table["noisy_auto"] = ([own[kind] for own in found] for kind in ("clean", "noisy"))
    ratios = {name: table[name] / table.best_peer for name in ("auto", "robust")}
    ratios |= {f"{name}, noisy": table[f"noisy_{name}"] / table.noisy_best for name in ("auto", "robust")}
    print_header("Data set", "Error", *ratios, "Coverage", "Coverage, noisy")
    for name, own in zip(table.index, found, strict=True):
        cover = (f"{own[key]:.0%}" if key in own else "" for key in ("clean coverage", "noisy coverage"))
        print_row([name, f"{own['clean']:.3f}", *(f"{column[name]:.2f}" for column in ratios.values()), *cover])
    cover = (np.mean([own[key] for own in found if key in own]) for key in ("clean coverage", "noisy coverage"))
    print_row(["Mean", "", *(f"{gmean(column):.3f}" for column in ratios.values()), *(f"{c:.1%}" for c in cover)])
    if figure:
        drawing, panels = new_figure(2, (5, 4))
        names = ratios["auto"].sort_values(ascending=False).index
        for panel, kind, title in zip(panels, ("", ", noisy"), ("Clean bags", "Noisy bags"), strict=True):
            panel.axvline(1, color="grey", linewidth=1)
            for name, marker in {"auto": "o", "robust": "x"}.items():
                panel.plot(ratios[name + kind][names], names, marker, label=name)
            label(panel, title, "error over the best peer's", "")
        panels[0].legend(frameon=False)
        drawing.savefig(figure, dpi=100)


def on_split(folder: Path, task: str, name: str, seed: int) -> list[float]:
    """Return the test RMSE, clean and with Gaussian noise at level 3, of a model as ``train`` sets it up."""
    split = simulated_split(folder, task, seed) if task in SIMULATED else load_split("gama", split_seed=seed)
    settings = model_settings(name, **{"noise": 0} if (task, name) == ("gama", "robust") else {})
    model = fit(settings, Job(split, TrainerOptions.of(accelerator="cpu", enable_progress_bar=False), 0)).model
    metrics = assess(model, split.test, NoiseOptions.of(levels=[3], repeats=4), 0).metrics
    return [metrics["test"]["rmse"], metrics["noise"][0]["rmse"]]


def robust(folder: Path) -> None:
    tasks = ["gama", *SIMULATED]
    jobs = [(task, name, seed) for task in tasks for name in ("auto", "robust") for seed in SEEDS]
    errors = np.reshape(each(partial(on_split, folder), *zip(*jobs, strict=True)), (len(tasks), 2, -1, 2)).mean(2)
    print_header("Data set", "RMSE", "Over robust's", "RMSE, level 3", "Over robust's")
    for task, (ours, theirs) in zip(tasks, errors, strict=True):
        print_row([task, *np.stack([ours, ours / theirs], 1).ravel().tolist()])


def needle(model: str, seed: int) -> float:
    """R², when the spread of one column in 200 is the label"""
    rng = np.random.default_rng(seed)
    y, X = rng.uniform(0.5, 2, 600), rng.normal(size=(600, 100, 200))
    X[..., 0] *= y[:, None]
    X[..., 1:] += rng.normal(size=(600, 1, 199))
    return BagRegressor(model, random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:])


def simulated_cells(seed: int, count: int = 60) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return controls' and cases' cells, the labels, and each cell's kind. Only cases have the last kind."""
    rng = np.random.default_rng(seed)
    centres, y = rng.normal(2, 1.5, (9, 15)), np.arange(count) % 2
    shares = np.column_stack([rng.dirichlet([2] * 8, count) * (1 - y[:, None] / 100), y / 100])
    kinds = np.array([rng.choice(9, 3000, p=own) for own in shares])
    cells = centres[kinds] + rng.normal(0, 0.7, (count, 3000, 15))
    return 150 * np.sinh(cells + rng.normal(0, 0.2, (count, 1, 15))), y, kinds


def cytometry(model: str, seed: int) -> float:
    """Cross-validated AUC, when a ninth kind of cell is 1% in cases"""
    X, y, _ = simulated_cells(seed)
    return roc_auc_score(y, cross_val_predict(BagClassifier(model, random_state=0), X, y, method="predict_proba")[:, 1])


def decades(model: str, seed: int) -> float:
    """Median relative error, when the labels span four decades"""
    rng = np.random.default_rng(seed)
    y = 10 ** rng.uniform(0, 4, 600)
    X = rng.normal(size=(600, 100, 2)) * y[:, None, None] ** (1 / 3)
    return np.median(abs(BagRegressor(model, random_state=0).fit(X[:300], y[:300]).predict(X[300:]) / y[300:] - 1))


def hard() -> None:
    print_header("Simulated case", "auto", "robust")
    for case in needle, cytometry, decades:
        found = np.reshape(each(case, np.repeat(["auto", "robust"], len(SEEDS)).tolist(), [*SEEDS] * 2), (2, -1))
        print_row([case.__doc__, *(f"{own.min():.2f} to {own.max():.2f}" for own in found)])


def time(folder: Path) -> None:
    print_header("Data set", "Bags", "Fit, seconds", "Over the five peers'")
    ratios = []
    for name in real_scores(folder).index:
        data = real_set(folder, name)
        data = data.take(data.folds > 0)
        with warnings.catch_warnings(action="ignore"):
            peers = {i: partial(peer, data.bags, data.y, data.classes) for i, peer in enumerate(PEERS)}
            ours, *theirs = race({"auto": partial(fitted, data)} | peers, 0, 1).values()
        ratios.append(ours / sum(theirs))
        print_row([name, len(data.y), ours, ratios[-1]])
    print_row(["Mean", "", "", gmean(ratios)])
    print_header("Simulated bags of 50 × 4", "Fit, seconds")
    for count in 300, 3000, 30_000:
        rng = np.random.default_rng(0)
        y = rng.uniform(1, 3, count)
        X = rng.standard_exponential((count, 50, 4), np.float32) * y[:, None, None].astype(np.float32)
        print_row([count, *race({"auto": partial(BagRegressor(random_state=0).fit, X, y)}, 0, 1).values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--figure", type=Path)
    given = parser.parse_args()
    parts = {
        "real": partial(real, given.data, given.figure),
        "robust": partial(robust, given.data),
        "hard": hard,
        "time": partial(time, given.data),
    }
    for name in given.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
