"""Each Python interface on a CPU beside its fastest peer, with peak memory, on a small input and two large ones.

hyppo is among the peers if it is installed.
"""

import argparse
import importlib.util
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import peak_megabytes, print_header, print_row, race

from benchmarks.kernels import dense
from phasenet import PhaseLayer
from phasenet.estimators import BagRegressor, PhaseFeatures
from phasenet.twosample import compare, pairwise_distances, phase_test, phd_test, sme_test

Runners = dict[str, Callable[[], object]]  # ours first, and then its peers
FEATURES, BAG_SIZE, FREQUENCIES = 6, 50, 128
ROWS = 2000, 200_000, 2_000_000


def points(rows: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).exponential(size=(rows, FEATURES))


def _bags(rows: int) -> list[np.ndarray]:
    return list(points(rows).reshape(-1, BAG_SIZE, FEATURES))


def _phases(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    cf = dense(x, w)
    return (cf * torch.rsqrt(cf.square().sum(-1, keepdim=True) + 1e-12)).flatten(1) / len(w) ** 0.5


def _blocked_phases(bags: list[np.ndarray], w: torch.Tensor) -> torch.Tensor:
    """Standardise, then take blocks that fit the cache. It gains from the bags all having one size."""
    blocks = (np.stack(bags[first : first + 64]) for first in range(0, len(bags), 64))
    return torch.cat([_phases(torch.from_numpy((block - 1) * 0.9).float(), w) for block in blocks])


def layer(rows: int, folder: Path) -> Runners:
    x, module = torch.from_numpy(np.stack(_bags(rows))).float(), PhaseLayer(FEATURES, FREQUENCIES)
    compiled = torch.compile(_phases, dynamic=False)
    return {
        "": lambda: module(x).sum().backward(),
        "blocked PyTorch": lambda: [_phases(part, module.frequencies).sum().backward() for part in x.split(64)],
        "`torch.compile`": lambda: compiled(x, module.frequencies).sum().backward(),
    }


def transform(rows: int, folder: Path) -> Runners:
    bags, w = _bags(rows), torch.randn(FREQUENCIES, FEATURES)
    features = PhaseFeatures(FREQUENCIES, accelerator="cpu").fit(bags)
    return {"": partial(features.transform, bags), "blocked PyTorch": partial(_blocked_phases, bags, w)}


def predict(rows: int, folder: Path) -> Runners:
    bags, w, weights = _bags(rows), torch.randn(FREQUENCIES, FEATURES), torch.randn(2 * FREQUENCIES)
    model = BagRegressor("plrr", accelerator="cpu").fit(bags[:200], [bag.mean() for bag in bags[:200]])
    return {"": partial(model.predict, bags), "blocked PyTorch": lambda: _blocked_phases(bags, w) @ weights}


def distances(rows: int, folder: Path) -> Runners:
    x, w = points(rows).reshape(200, -1, FEATURES), torch.randn(512, FEATURES)

    def usual() -> torch.Tensor:
        parts = torch.from_numpy(x).float().split(max(1, 1000 // x.shape[1]))
        features = torch.cat([_phases(part, w) for part in parts])
        return torch.cdist(features, features).square()

    return {"": partial(pairwise_distances, list(x), "phase"), "blocked PyTorch": usual}


def two_samples(test: Callable, rows: int, folder: Path) -> Runners:
    x, y = points(rows), points(rows, 1)
    runners = {"": partial(test, x, y, rng=0)}
    if rows <= 4000 and importlib.util.find_spec("hyppo"):  # its time and memory grow with the square of the rows
        runners["hyppo's `MMD`"] = partial(importlib.import_module("hyppo.ksample").MMD().test, x, y)
    return runners


TASKS = {
    "`PhaseLayer`, with backward": layer,
    "`PhaseFeatures.transform`": transform,
    "`BagRegressor.predict`": predict,
    "`pairwise_distances`": distances,
    **{f"`{test.__name__}`": partial(two_samples, test) for test in (phase_test, compare, sme_test, phd_test)},
}


def measure(tasks: dict[str, Callable[[int, Path], Runners]]) -> None:
    """Print a table of each task's time and memory on the small input and the largest."""
    print_header("task", "rows", "ms", "MB", "fastest peer", "its MB", "ratio", "time for ten times the rows")
    for title, task in tasks.items():
        times = []
        for rows in ROWS:
            with tempfile.TemporaryDirectory() as folder:
                runners = task(rows, Path(folder))
                peers = race(runners, 1)
                times.append(peers.pop(""))
                if rows == ROWS[1]:
                    continue
                row = [title, f"{rows:,}", times[-1] * 1e3, round(peak_megabytes(runners[""])), "", "", ""]
                if best := min(peers, key=peers.__getitem__, default=None):
                    row[4:] = best, round(peak_megabytes(runners[best])), peers[best] / times[-1]
                print_row([*row, times[2] / times[1] if rows == ROWS[2] else ""])


def main(arguments: argparse.Namespace) -> None:
    measure(TASKS)
