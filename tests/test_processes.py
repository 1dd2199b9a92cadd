"""Runs that take several processes, or that are killed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from phasenet import load
from phasenet.errors import DivergenceError, InputError
from phasenet.estimators import BagRegressor
from phasenet.models import model_settings
from phasenet.training.data import balance
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.module import NetworkModule
from phasenet.training.placement import TrainerOptions

pytest.importorskip("hydra")

RUN = ["dataset=dark_matter", "dataset.num_clusters=41", "model=phase_net", "model.num_frequencies=8", "noise=none"]
RUN += ["trainer.accelerator=cpu", "trainer.max_epochs=4", "dataset.validation_fraction=0.12"]
BAGS = np.random.default_rng(0).normal(0, 700, (5, 50, 1))
BATCH_JOB = {
    "SLURM_NTASKS": "2",
    "SLURM_JOB_NAME": "test",
    "SLURM_NODEID": "0",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
}


def start(*arguments, stderr=None, **environment):
    command = [sys.executable, "-m", "phasenet.train", *RUN, *arguments]
    return subprocess.Popen(command, env=os.environ | environment, stderr=stderr, text=True)


def test_batches_are_balanced_by_points():
    sizes = np.random.default_rng(0).geometric(0.01, (20, 64))
    loads = np.stack([(sizes * (balance(sizes, 3) == rank)).sum(1) for rank in range(3)])
    assert (loads.max(0) < 1.02 * loads.min(0)).all()


def test_two_processes_train_the_same_model_as_one(command):
    command("train", *RUN, "hydra.run.dir=one")
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    assert start("trainer=ddp", "seed=0", "hydra.sweep.dir=spawned", "-m", **BATCH_JOB).wait(300) == 0
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    slurm = BATCH_JOB | {"SLURM_STEP_NUM_TASKS": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    ranks = [slurm | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
    tasks = [start("trainer=ddp", "hydra.run.dir=launched", PYTHONIOENCODING="cp936", **own) for own in ranks]
    assert [task.wait(300) for task in tasks] == [0, 0]

    one = EventAccumulator("one").Reload()
    for folder in ("spawned/0", "launched"):
        assert load(folder).predict(BAGS) == pytest.approx(load("one").predict(BAGS), abs=1e-4)
        two = EventAccumulator(folder).Reload()
        for name in ("validation/rmse", "train/loss"):
            assert [e.value for e in two.Scalars(name)] == pytest.approx([e.value for e in one.Scalars(name)], rel=1e-3)
    assert (
        json.loads(Path("one/metrics.json").read_text())["bags"]["validation"] % 2 == 1
    )  # so padding the shares would have shown


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers(command, launcher, tmp_path):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    assert start(f"hydra/launcher={launcher}", "model=lgrr", "seed=0,1", "hydra.sweep.dir=sweep", "-m").wait(300) == 0
    assert len((tmp_path / "sweep/sweep.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        ({"SLURM_STEP_NUM_TASKS": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": "1"}, None),  # an interactive shell
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(os.getpid())}, ("srun", 0, 0, 2)),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}, ("srun", 1, 1, 2)),
        ({"SLURM_STEP_NUM_TASKS": "1", "RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}, ("torchrun", 1, 1, 2)),
    ],
)
def test_only_srun_and_torchrun_start_processes_for_us(monkeypatch, environment, expected):
    for name, value in (BATCH_JOB | environment).items():
        monkeypatch.setenv(name, value)
    assert TrainerOptions.of(accelerator="cpu", devices=2).launch == expected
    assert TrainerOptions.of(accelerator="cpu").launch is None
    if expected:
        with pytest.raises(InputError, match="started 2 tasks"):
            assert TrainerOptions.of(accelerator="cpu", devices=3).launch


def test_divergence_in_a_spawned_process_is_named(small):
    options = TrainerOptions.of(accelerator="cpu", devices=2, enable_progress_bar=False)
    with pytest.raises(DivergenceError, match=r"epoch 1.*model\.learning_rate"):
        fit(model_settings("phase_net", num_frequencies=4, learning_rate=1e30), Job(small, options, 0))


def test_a_stopped_run_says_so_and_resumes_to_the_same_result(command, tmp_path):
    longer = ["trainer.max_epochs=40", "trainer.patience=40"]
    command("train", *RUN, *longer, "hydra.run.dir=whole")
    for number, status in (signal.SIGKILL, -9), (signal.SIGTERM, 143):
        run = tmp_path / number.name
        with start(*longer, f"hydra.run.dir={run}", stderr=subprocess.PIPE) as process:
            while process.poll() is None and not (run / "checkpoints/last.ckpt").exists():
                time.sleep(0.005)
            process.send_signal(number)
            printed = process.stderr.read()
        assert process.returncode == status and not (run / "model.pt").exists()
        assert number == signal.SIGKILL or (f"resume={run}" in printed and "Traceback" not in printed)
        command("train", f"resume={run}")
        assert (run / "metrics.json").read_text() == (tmp_path / "whole/metrics.json").read_text()


def test_sigterm_during_an_estimators_fit_does_what_it_usually_does(monkeypatch):
    def stop(*_):
        raise TimeoutError

    monkeypatch.setattr(
        NetworkModule, "training_step", lambda *_: handlers.append(signal.getsignal(signal.SIGTERM)) or stop()
    )
    handlers = []
    with pytest.raises(TimeoutError):
        BagRegressor("phase_net").fit(BAGS, range(5))
    assert handlers == [signal.getsignal(signal.SIGTERM)]


def test_ctrl_c_during_the_imports(tmp_path):
    (tmp_path / "torch.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    script = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += "runpy.run_module('phasenet.predict', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted.")
