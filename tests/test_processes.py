"""Runs that take several processes, or that are killed."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from phasenet import load
from phasenet.training.data import balance

pytest.importorskip("hydra")

RUN = ["dataset=dark_matter", "dataset.num_clusters=41", "model=phase_net", "model.num_frequencies=8", "noise=none"]
RUN += ["trainer.accelerator=cpu", "trainer.max_epochs=4", "dataset.validation_fraction=0.12"]
BAGS = np.random.default_rng(0).normal(0, 700, (5, 50, 1))


def start(*arguments, **environment):
    return subprocess.Popen([sys.executable, "-m", "phasenet.train", *RUN, *arguments], env=os.environ | environment)


def test_batches_are_balanced_by_points():
    sizes = np.random.default_rng(0).geometric(0.01, (20, 64))
    loads = np.stack([(sizes * (balance(sizes, 3) == rank)).sum(1) for rank in range(3)])
    assert (loads.max(0) < 1.02 * loads.min(0)).all()


def test_two_processes_train_the_same_model_as_one(command):
    command("train", *RUN, "hydra.run.dir=one")
    assert start("trainer=ddp", "seed=0", "hydra.sweep.dir=spawned", "-m").wait(300) == 0
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    slurm = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "SLURM_JOB_NAME": "test", "SLURM_NODEID": "0"}
    slurm |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    tasks = [
        start("trainer=ddp", "hydra.run.dir=launched", SLURM_PROCID=rank, SLURM_LOCALID=rank, **slurm) for rank in "01"
    ]
    assert [task.wait(300) for task in tasks] == [0, 0]

    one = EventAccumulator("one").Reload()
    for folder in ("spawned/0", "launched"):
        assert load(folder).predict(BAGS) == pytest.approx(load("one").predict(BAGS), abs=1e-4)
        two = EventAccumulator(folder).Reload()
        for name in ("validation/bags", "validation/rmse", "train/loss"):
            assert [e.value for e in two.Scalars(name)] == pytest.approx([e.value for e in one.Scalars(name)], rel=1e-3)
    assert one.Scalars("validation/bags")[0].value % 2 == 1  # so padding the shares would have shown


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(command, launcher, tmp_path):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    assert start(f"hydra/launcher={launcher}", "model=lgrr", "seed=0,1", "hydra.sweep.dir=sweep", "-m").wait(300) == 0
    assert len((tmp_path / "sweep/sweep.csv").read_text().splitlines()) == 3


def test_a_killed_run_resumes_to_the_same_result(command, tmp_path):
    longer = ["trainer.max_epochs=40", "trainer.patience=40"]
    command("train", *RUN, *longer, "hydra.run.dir=whole")
    with start(*longer, "hydra.run.dir=run") as process:
        while process.poll() is None and not (tmp_path / "run/checkpoints/last.ckpt").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "run/model.pt").exists()
    command("train", "resume=run")
    whole, resumed = (json.loads((tmp_path / folder / "metrics.json").read_text()) for folder in ("whole", "run"))
    assert whole == resumed
