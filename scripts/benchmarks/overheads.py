"""What each feature of a model costs on a CPU, beside the work that it cannot avoid or the plain prediction."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
from timing import print_header, print_row, race

from phasenet import Bags
from phasenet.datasets import load_split
from phasenet.models import BagModel, model_settings, save
from phasenet.models.exported import export_onnx
from phasenet.ops.kernels import cpu
from phasenet.tables.writer import write_table
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

DATA, COUNTS = {"aerosol_sim": {"num_bags": 2000}, "dark_matter": {"num_clusters": 667}}, (10, 2000)


def kernel_calls(task: Callable[[], object]) -> Callable[[], object]:
    """Return a function that repeats a task's calls of the fused kernels, and nothing else."""
    with mock.patch.object(cpu, "forward", wraps=cpu.forward) as watched:
        task()
    return lambda: [len(cpu.forward(*call.args)) for call in watched.call_args_list]


def uses(model: BagModel, session: onnxruntime.InferenceSession, bags: Bags) -> list[float]:
    """Return the milliseconds to predict, and the times of all else over that."""
    predict, inputs = partial(model.predict, bags), {"points": bags.points.float().numpy(), "sizes": bags.sizes.numpy()}
    runners = {
        "predict": predict,
        "kernels": kernel_calls(predict),
        "weights": partial(model.predict, bags.with_weights(np.ones(len(bags.points)))),
        "novelty": partial(model.novelty, bags),
        "explain": partial(model.explain, bags),
        "ONNX": partial(session.run, None, inputs),
    }
    own, *others = race(runners, 0.6).values()
    return [own * 1e3, *(other / own for other in others)]


def start_up(model: BagModel, bags: Bags, folder: Path) -> None:
    save(model, folder / "model.pt")
    columns = zip(model.schema.names, bags.points.numpy().T, strict=True)
    write_table(folder / "a.csv", [("bag", np.arange(len(bags)).repeat(bags.sizes)), *columns])
    commands = {
        "`import torch`": ["-c", "import torch"],
        "`from phasenet import PhaseLayer`": ["-c", "from phasenet import PhaseLayer"],
        "`predict` on ten bags": ["-m", "phasenet.predict", "checkpoint=model.pt", "input=a.csv"],
        "`train --help`": ["-m", "phasenet.train", "--help"],
    }
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    times = race({name: partial(run, [sys.executable, *own]) for name, own in commands.items()}, 0, 5)
    print_header("from start to exit", "seconds", "over `import torch`")
    for name, seconds in times.items():
        print_row([name, seconds, seconds / times["`import torch`"]])


def main(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    print_header("auto", "export: s", "bags", "predict: ms", "its kernels", "weights", "novelty", "explain", "ONNX")
    options, quiet = TrainerOptions.of(accelerator="cpu", enable_progress_bar=False), onnxruntime.SessionOptions()
    quiet.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it would slow the next runner
    with tempfile.TemporaryDirectory() as folder:
        for name, sizes in DATA.items():
            split = load_split(name, **sizes)
            model, bags = fit(model_settings("auto"), Job(split, options, 0)).model, split.test.dataset.bags
            start = time.perf_counter()
            export_onnx(model, path := Path(folder, "model.onnx"))
            seconds, session = time.perf_counter() - start, onnxruntime.InferenceSession(path, quiet)
            for count in COUNTS:
                print_row([name, seconds, count, *uses(model, session, bags[:count])])
        start_up(model, bags[:10], Path(folder))
