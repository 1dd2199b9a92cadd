import os
import runpy
import sys

import pytest
import torch
from threadpoolctl import threadpool_limits

if workers := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):  # or their threads would spin on each other's cores
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())  # a subprocess must round as this one does
    threadpool_limits(1, "blas")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def small():
    """A split of 200 simulated bags."""
    from phasenet.datasets import load_split

    return load_split("dark_matter", num_clusters=67)


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Run ``python -m phasenet.<name> ...`` in this process and a temporary folder, and return what it prints."""
    pytest.importorskip("hydra")
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.delitem(sys.modules, f"phasenet.{name}", raising=False)
        runpy.run_module(f"phasenet.{name}", run_name="__main__")
        return "".join(capsys.readouterr())

    return run
