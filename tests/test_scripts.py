"""Each script in ``scripts/``, run once and small. ``check_gpu.py`` has tests of its own."""

import importlib
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from phasenet import options
from phasenet.datasets import load_split
from phasenet.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")
SCRIPTS = Path(__file__).parents[1] / "scripts"


def small_split(name, **changes):
    if name == "aerosol":
        raise InputError("there is no network")
    return load_split(name, **changes, **{"num_clusters": 30} if name == "dark_matter" else {"num_bags": 40})


# For each script, its arguments, what to shrink, and something that it has to print.
RUNS = {
    "benchmark": (["reading"], {}, "| h5ad, sparse | 400 |"),
    "reproduce": (
        ["--splits", "1"],
        {"load_split": small_split, "LEVELS": [1.0, 3.0], "TABLE_1": {"mean": "", "plrr": ""}},
        "| plrr |",
    ),
    "study_auto": (["data", "real", "--figure", "a.png"], {}, "| Mean |"),
    "study_invariance": (
        ["--data", "data", "--seeds", "1", "--bags", "30"],
        {"SIZES": [5], "MODELS": [("phase_net", 3)]},
        "| numbers |",
    ),
    "study_measured": (["data", "clusters"], {"TRAIN": 30, "TEST": 10, "SEEDS": [0], "ERRORS": {}}, "| interlopers |"),
    "study_novelty": (["data", "classes", "--model", "lgrr"], {}, "| kinds |"),
    "study_twosample": (["tables", "--runs", "1"], {}, "| Lognormal"),
}


@pytest.fixture
def script(monkeypatch, tmp_path):
    """Import a script, in a folder with two simulated data sets in the benchmark data's layout."""
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.chdir(tmp_path)
    Path("data/real").mkdir(parents=True)
    bag, rng = np.arange(30).repeat(10), np.random.default_rng(0)
    for name, target in {"numbers": bag / 30, "kinds": np.array(["a", "b"])[bag % 2]}.items():
        frame = pd.DataFrame({"bag": bag, "target": target, "group": bag, "fold": bag % 5, "x": rng.normal(bag / 9)})
        frame.to_parquet(f"data/real/{name}.parquet")
    usual = options.defaults
    monkeypatch.setattr(
        options, "defaults", lambda name: {**usual(name), "max_epochs": 1} if "trainer" in name else usual(name)
    )
    return importlib.import_module


@pytest.mark.parametrize("name", RUNS)
def test_a_script_runs(name, script, monkeypatch, capsys):
    (arguments, changes, expected), module = RUNS[name], script(name)
    peers = dict.fromkeys(["robust", "best_peer", "noisy_robust", "noisy_best"], 1)
    pd.DataFrame({"name": ["kinds" if "classes" in arguments else "numbers"], **peers}).to_csv("data/real/scores.csv")
    if hasattr(module, "each"):
        changes = changes | {"each": lambda function, *items: list(map(function, *items))}
    for constant, value in changes.items():
        monkeypatch.setattr(module, constant, value)
    if name == "benchmark":
        monkeypatch.setattr(script("benchmarks.interfaces"), "ROWS", (100, 200, 400))
        monkeypatch.setattr(
            script("benchmarks.interfaces"), "race", lambda runners, _: script("timing").race(runners, 0, 1)
        )
        monkeypatch.setattr(script("benchmarks.interfaces"), "peak_megabytes", lambda _: 0)
    if name == "reproduce":
        monkeypatch.setattr(module.QUICK, "noisy_sets", 1)
        monkeypatch.setattr(module, "defaults", lambda _: {"model": {"num_frequencies": 4}, "trainer": {}})
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    module.main()
    assert expected in capsys.readouterr().out


def test_the_peers_fit_and_no_script_is_left_out(script):
    data = script("shared_data").real_set(Path("data"), "kinds")
    times = script("timing").race(
        {peer: partial(peer, data.bags, data.y, True) for peer in script("peers").PEERS}, 0, 1
    )
    assert len(times) == 5
    assert {path.stem for path in SCRIPTS.glob("*.py")} == {*RUNS, "check_gpu", "peers", "shared_data", "timing"}
