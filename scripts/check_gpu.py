"""Check phasenet on a GPU within eight minutes, and write one Markdown table. All inputs are simulated.

python scripts/check_gpu.py [PART ...] [--out FILE] [--device cpu]

Each part runs in its own process with its own time limit, so one that fails or hangs stops no other. Without a GPU
the parts run small and without torch.compile, which shows only that this script works. The status is 1 if a row failed.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from timing import markdown_row

from phasenet.datasets import load_split
from phasenet.evaluation.scores import errors
from phasenet.models import model_settings
from phasenet.options import defaults
from phasenet.system.devices import choose_device
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

Checks = Iterator[tuple[str, Callable[[], tuple[str, str]]]]  # each one's title, and what gives its result and status

DATA = {"aerosol_sim": {"num_bags": 100, "bag_size": 20}, "dark_matter": {"num_clusters": 30}}  # and its small form
DEFAULT_MODEL = next(entry["model"] for entry in defaults("train")["defaults"] if "model" in entry)
TOLERANCE = 0.15  # of the CPU's test error. A GPU draws other training noise, so the two fits are not the same
SHAPES = [(20000, 200, 1, 512), (20000, 100, 16, 512), (1000, 1000, 64, 512)]


def tests(device: str) -> Checks:
    def run() -> tuple[str, str]:
        chosen = ["tests", "-k", "cuda"] if device == "cuda" else ["tests/test_ecf.py", "-k", "closed_forms and cpu"]
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *chosen]
        done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True)
        print(done.stdout, file=sys.stderr)
        return "".join(done.stdout.splitlines()[-1:]), "FAILED" if done.returncode else "ok"

    yield f"tests on {device}", run


def training(device: str) -> Checks:
    def run(data: str, model: str) -> tuple[str, str]:
        split, brief = (
            (load_split(data), {}) if device == "cuda" else (load_split(data, **DATA[data]), {"max_epochs": 2})
        )
        found = []
        for accelerator in (device, "cpu"):
            job = Job(split, TrainerOptions.of(accelerator=accelerator, enable_progress_bar=False, **brief), 0)
            found.append(
                float(errors(fit(model_settings(model), job).model.prediction(split.test), split.test.targets))
            )
        own, cpu = found
        return f"test RMSE {own:.4g}, and {cpu:.4g} on the CPU", "ok" if abs(own - cpu) <= TOLERANCE * cpu else "FAILED"

    for data in DATA:
        for model in ("phase_net", "fourier_net", DEFAULT_MODEL):
            yield f"`{model}` on `{data}`", partial(run, data, model)


def _speed(own: float, peers: dict[str, float], goals: dict[str, float]) -> tuple[str, str]:
    ratios = ", ".join(f"{seconds / own:.3g}× {name}" for name, seconds in peers.items())
    short = any(seconds / own < goals.get(name.split()[0], 0) for name, seconds in peers.items())
    return f"{1e3 * own:.3g} ms: {ratios}", "below its goal" if short else "ok"


def kernels(device: str) -> Checks:
    from benchmarks.kernels import measure

    def run(shape: tuple[int, ...], ragged: bool) -> tuple[str, str]:
        times = measure(shape, ragged, device, compiled=device == "cuda")[1]
        return _speed(times.pop("ecf"), times, {"compile": 3, "KeOps": 2})

    for ragged in (False, True):
        for shape in SHAPES if device == "cuda" else [(8, 20, 2, 16)]:
            title = "`ecf` with backward, {} × {}, d = {}, m = {}".format(*shape) + ", ragged" * ragged
            yield title, partial(run, shape, ragged)


def epoch(device: str) -> Checks:
    from benchmarks.epoch import measure
    from benchmarks.kernels import has_keops

    def run(data: str) -> tuple[str, str]:
        split = load_split(data, **{} if device == "cuda" else DATA[data])
        peers = ["eager", *["compile"] * (device == "cuda"), *["KeOps"] * (has_keops(device) and data == "aerosol_sim")]
        times = measure(split, device, peers, 2)
        return _speed(times.pop("ours"), times, {"eager": 3})

    for data in DATA:
        yield f"an epoch of `phase_net` on `{data}`", partial(run, data)


PARTS = {"tests": (tests, 140), "training": (training, 110), "kernels": (kernels, 130), "epoch": (epoch, 85)}  # seconds


def write_rows(checks: Checks, path: Path) -> None:
    """Append each check's row as soon as it is known."""
    for title, check in checks:
        try:
            result = check()
        except Exception as error:
            result = " ".join(f"{type(error).__name__}: {error}".split())[:200], "FAILED"
        with path.open("a", encoding="utf-8") as file:
            print(markdown_row([title, *result]), file=file)


def rows_of(part: str, device: str) -> list[str]:
    """Run a part in a process of its own, which is ended with its children when its time is up."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).touch()
        command = [sys.executable, __file__, part, "--device", device, "--rows", str(path)]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                fault = process.wait(PARTS[part][1]) and f"ended with status {process.returncode}"
            except subprocess.TimeoutExpired:
                fault = f"not finished in {PARTS[part][1]} s"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return path.read_text(encoding="utf-8").splitlines() + [markdown_row([part, fault, "FAILED"])] * bool(fault)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--device", choices=["cpu", "cuda"])
    parser.add_argument("--out", type=Path, default=Path("outputs/gpu.md"))
    parser.add_argument("--rows", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    device = arguments.device or choose_device("auto").type
    if arguments.rows:
        write_rows(PARTS[arguments.parts[0]][0](device), arguments.rows)
        return 0
    hardware = torch.cuda.get_device_name() if device == "cuda" else "no GPU: small inputs on a CPU"
    rows = [markdown_row([f"{hardware}, torch {torch.__version__}", "result", "status"]), markdown_row(["---"] * 3)]
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        rows += rows_of(part, device)
        arguments.out.write_text("\n".join([*rows, ""]), encoding="utf-8")
    sys.stdout.reconfigure(errors="backslashreplace")
    print(*rows, sep="\n")
    return int(any(row.endswith("FAILED |") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
