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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, command):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
    exec("\n".join(blocks(page, "python")), {})

    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    if calls := [shlex.split(line, comments=True)[2:] for line in lines if line.startswith("python -m phasenet.")]:
        for name in ("my.csv", "new.csv"):
            shutil.copy(DATA / "gama_groups/members.csv", name)
        pixels = load_dataset("aerosol_sim", num_bags=2)
        columns = list(zip(pixels.schema.features, pixels.bags.points.numpy().T, strict=True))
        write_table("pixels.parquet", [("bag", [0] * 100 + [1] * 100), *columns])
        values = np.random.default_rng(0).exponential(size=(2, 600))
        write_table("both.csv", [*zip("ab", values, strict=True), ("site", ["north", "south"] * 300)])
        for name, half in zip(("before.csv", "after.csv"), np.split(values, 2, 1), strict=True):
            write_table(name, list(zip("ab", half, strict=True)))
    for module, *arguments in calls:
        name = module.removeprefix("phasenet.")
        assert command(name, *arguments, *BRIEF.get(name, []))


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
