"""``scripts/check_gpu.py``, run small on the CPU."""

import importlib
import sys
from pathlib import Path

import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return importlib.import_module("check_gpu")


@pytest.mark.parametrize(("part", "count"), [("training", 6), ("kernels", 2), ("epoch", 2)])
def test_each_part_gives_its_rows(script, part, count, tmp_path):
    script.write_rows(script.PARTS[part][0]("cpu"), tmp_path / "rows")
    rows = (tmp_path / "rows").read_text(encoding="utf-8").splitlines()
    assert len(rows) == count and not [row for row in rows if "FAILED" in row]


def test_a_failure_stops_nothing_else(script, tmp_path, monkeypatch):
    script.write_rows([("first", lambda: 1 / 0), ("second", lambda: ("a | b", "ok"))], tmp_path / "rows")
    assert (tmp_path / "rows").read_text().splitlines() == [
        "| first | ZeroDivisionError: division by zero | FAILED |",
        "| second | a \\| b | ok |",
    ]
    monkeypatch.setitem(script.PARTS, "epoch", (script.epoch, 0.01))
    monkeypatch.setattr(sys, "argv", ["", "epoch", "tests", "--device", "cpu", "--out", str(tmp_path / "gpu.md")])
    assert script.main() == 1
    late, tests = (tmp_path / "gpu.md").read_text(encoding="utf-8").splitlines()[2:]
    assert "not finished" in late and "4 passed" in tests and tests.endswith("| ok |")
