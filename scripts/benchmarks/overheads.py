"""What prediction, the noise sweep, reading and importing add on a CPU to the work that they cannot avoid."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet
import torch
from timing import print_header, print_row, race

from phasenet.datasets import load_split
from phasenet.evaluation.noise_sweep import NoiseOptions, noisy_prediction
from phasenet.models import model_settings
from phasenet.ops.kernels import cpu
from phasenet.schema import Schema
from phasenet.tables.dialect import Dialect
from phasenet.tables.reader import read
from phasenet.tables.writer import write_table
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

DATA = {"aerosol_sim": {"num_bags": 10_000, "bag_size": 200}, "dark_matter": {"num_clusters": 7000}}


def compare(title: str, whole: Callable[[], object], floor: Callable[[], object], name: str) -> None:
    with torch.no_grad():
        own, least = race({"whole": whole, "floor": floor}, 1).values()
    print_row([title, own * 1e3, name, least * 1e3, own / least])


def kernel_calls(task: Callable[[], object]) -> Callable[[], object]:
    """Return a function that repeats a task's calls of the fused kernels, and nothing else."""
    with mock.patch.object(cpu, "forward", wraps=cpu.forward) as watched:
        task()
    return lambda: [len(cpu.forward(*call.args)) for call in watched.call_args_list]


def main(arguments: argparse.Namespace) -> None:
    print_header("task", "ms", "its floor", "ms", "times the floor")
    options = TrainerOptions.of(accelerator="cpu", max_epochs=1, enable_progress_bar=False)
    noise = NoiseOptions.of(repeats=2)
    for name, sizes in DATA.items():
        split = load_split(name, **sizes)
        data, bags = split.test.dataset, split.test.dataset.bags
        shape = f"{len(bags.points) / 1e6:.1f}M points, d = {bags.num_features}"
        for kind in ("auto", "phase_net"):
            model = fit(model_settings(kind), Job(split, options, 0)).model
            tasks = {
                f"predict, {kind}, {shape}": partial(model.predict, bags),
                f"noise sweep on a fifth of those, {kind}": partial(noisy_prediction, model, split.test, noise, 0),
            }
            for title, task in tasks.items():
                compare(title, task, kernel_calls(task), "its kernels")
            compare(
                f"explain 5,000 bags, {kind}",
                partial(model.explain, bags[:5000]),
                partial(model.predict, bags[:5000]),
                "predict",
            )
        with tempfile.TemporaryDirectory() as folder:
            path, number = Path(folder, "bags.parquet"), np.repeat(np.arange(len(bags)), bags.sizes)
            rows = slice(15_000_000 // bags.num_features)  # few enough to stay in memory, so that nothing is cached
            columns = [
                ("bag", number),
                *zip(data.schema.features, bags.points.numpy().T, strict=True),
                ("y", data.targets[number, 0]),
            ]
            write_table(path, [(column, cells[rows]) for column, cells in columns])
            reading = partial(read, path, Schema(None, ["y"], "bag"), Dialect.of())
            compare(
                f"read Parquet, {len(number[rows]) / 1e6:.1f}M points, d = {bags.num_features}",
                reading,
                partial(pyarrow.parquet.read_table, path),
                "PyArrow",
            )
    ours, theirs = (
        partial(subprocess.run, [sys.executable, "-c", code], check=True)
        for code in ("from phasenet import PhaseLayer", "import torch")
    )
    compare("`from phasenet import PhaseLayer`", ours, theirs, "`import torch`")
