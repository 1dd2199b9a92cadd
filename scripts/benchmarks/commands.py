"""Each command's time and peak memory from start to exit, on a small input and on forty times its rows."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from timing import megabytes, print_header, print_row

from phasenet.models import model_settings

BAG_SIZE = 200
TABLE = ["dataset=table", "dataset.path=bags.parquet", "dataset.bag=bag", "dataset.target=y", "hydra.run.dir=run"]


def run(folder: str, name: str | Path, *arguments: str, cap: int | None = None) -> tuple[float, float]:
    """Return a command's or script's seconds and peak resident megabytes. ``cap`` limits its own memory."""
    start, environment = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": folder}
    limit = (lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))) if cap else None
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, *([name] if isinstance(name, Path) else ["-m", f"phasenet.{name}"]), *arguments]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, preexec_fn=limit)
        peak = 0
        while process.poll() is None:  # the kernel's own count would include this process, from before the exec
            peak = max(peak, megabytes("VmHWM", process.pid))
            time.sleep(0.02)
        log.seek(0)
        assert process.returncode == 0, log.read()
    return time.perf_counter() - start, peak


def _pieces(bags: int, features: int, size: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    for first in range(0, bags, step := max(1, 2**18 // size)):
        number = np.arange(first, min(bags, first + step)).repeat(size)
        y = rng.uniform(1, 2, step)[number - first]
        yield pa.table(
            {"bag": number, "y": y, **{f"x{i}": y * rng.standard_exponential(len(y)) for i in range(features)}}
        )


def write_bags(path: Path, bags: int, features: int, size: int = BAG_SIZE) -> None:
    """Write simulated bags, labelled with the scale of their exponential points."""
    schema = next(_pieces(1, features, 1)).schema
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["bag", "y"], compression="none") as writer:
        for piece in _pieces(bags, features, size):
            writer.write_table(piece)


def main(arguments: argparse.Namespace) -> None:
    device, sizes = f"accelerator={arguments.device}", (250, 10_000)
    brief = [*TABLE, f"trainer.{device}", "trainer.max_epochs=10", "noise.repeats=2"]
    usual, settings = Path(__file__).with_name("usual.py").absolute(), json.dumps(model_settings("plrr").plain())
    commands = {
        "`train`, 10 epochs": ["train", *brief],
        "`predict`": ["predict", "checkpoint=run", "input=bags.parquet", device],
        "`train model=plrr`": ["train", *brief, "model=plrr"],
        "the usual script to train": [usual, "train", "bags.parquet", settings],
        "`predict` with `plrr`": ["predict", "checkpoint=run", "input=bags.parquet", device],
        "the usual script to predict": [usual, "predict", "bags.parquet", settings],
        "`evaluate` with `plrr`": ["evaluate", "checkpoint=run", "noise.repeats=2", device],
        "the usual script to evaluate": [usual, "evaluate", "bags.parquet", settings],
        "`compare`": ["compare", "x=bags.parquet", "y=bags.parquet", "features=[x0,x1,x2,x3]", "block=1", device],
    }
    rows = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for bags in sizes:
            write_bags(Path(folder, "bags.parquet"), bags, 4)
            for name, command in commands.items():
                rows[name].append("{:.1f} s, {:.0f} MB".format(*run(folder, *command)))
        print_header("command, d = 4", *(f"{bags * BAG_SIZE:,} rows" for bags in sizes))
        for name, cells in rows.items():
            print_row([name, *cells])
        print("\nThe default run: {:.1f} s, {:.0f} MB".format(*run(folder, "train", f"trainer.{device}")))
        sweep = ["-m", "model=plrr,glrr,lgrr,phase_net", f"trainer.{device}"]
        print("A sweep of four models on GAMA: {:.1f} s, {:.0f} MB".format(*run(folder, "train", *sweep)))
