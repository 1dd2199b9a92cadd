"""The manual's examples, and the package's layers."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import phasenet
from phasenet.datasets import load_dataset
from phasenet.system.files import DATA
from phasenet.tables.writer import write_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BRIEF = {"train": ["trainer.max_epochs=1", "noise.repeats=1"], "evaluate": ["noise.repeats=1"]}
LAYERS = [
    "errors options schema system",
    "ops",
    "nn tables",
    "models twosample datasets",
    "evaluation",
    "training",
    "reports",
    "train predict evaluate compare export cli estimators __init__",
]


def write_inputs():
    """Write the files that the pages speak of as the reader's own."""
    members = (DATA / "gama_groups/members.csv").read_text().splitlines(True)
    for name in ("my.csv", "new.csv"):
        Path(name).write_text("".join(members[:8000]))
    pixels = load_dataset("aerosol_sim", num_bags=2)
    columns = list(zip(pixels.schema.features, pixels.bags.points.numpy().T, strict=True))
    write_table("pixels.parquet", [("bag", [0] * 100 + [1] * 100), *columns])
    values = np.random.default_rng(0).exponential(size=(2, 600))
    write_table("both.csv", [*zip("ab", values, strict=True), ("site", ["north", "south"] * 300)])
    for name, half in zip(("before.csv", "after.csv"), np.split(values, 2, 1), strict=True):
        write_table(name, list(zip("ab", half, strict=True)))
    shutil.copy(ROOT / "tests/saved_models/format1/plrr.pt", "model.pt")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, command):
    text, names = page.read_text(encoding="utf-8"), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    write_inputs()
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("python -m phasenet."):
                name, *arguments = shlex.split(line.removeprefix("python -m phasenet."), comments=True)
                assert command(name, *arguments, *BRIEF.get(name, []))
    if page.name == "clusters.md":
        assert np.std(names["masses"]["prediction"] - names["truth"]) < 0.6 * np.std(names["truth"])
    if page.name == "cytometry.md":
        assert (names["cells"][names["top"]][:, [1, 3]] > 2).all(1).mean() > 0.8


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
    package = Path(phasenet.__file__).parent
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in (f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names):
                    top, _, rest = name.partition(".")
                    assert top != "phasenet" or level[rest.partition(".")[0]] <= level[own], (path, name)
                    assert top != "lightning" or own == "training", path
                    assert top not in ("hydra", "omegaconf") or own == "cli", path
