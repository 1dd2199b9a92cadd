"""Models that earlier versions saved must keep loading, and keep their predictions.

To add those of a new format or model, run this file. It never rewrites a fixture.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from phasenet import load
from phasenet.models import MODELS
from phasenet.models.migrations import FORMAT_VERSION, MIGRATIONS

FOLDER = Path(__file__).parent / "saved_models"
KINDS = [*MODELS, "auto_classifier", "auto_roles", "robust_classifier"]


def answers(model, bags):
    if model.schema.classes:
        found = {"labels": model.predict(bags).tolist(), "numbers": model.predict_proba(bags).tolist()}
    else:
        found = {"labels": [], "numbers": np.array([model.predict(bags), *model.predict_interval(bags)]).tolist()}
    return found | {"novelty": model.novelty(bags).tolist()}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.pt")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_model_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = answers(load(path), expected["bags"])
    assert found["labels"] == expected["labels"]
    np.testing.assert_allclose(found["numbers"], expected["numbers"], atol=1e-3)
    np.testing.assert_allclose(found["novelty"], expected.get("novelty", 1), rtol=1e-2)
    far = np.array(expected["bags"][0]) + [1e4, 0, 0, 0, 0, 0][: len(expected["bags"][0][0])]
    assert load(path).novelty([far]) < 0.01 and len(load(path).explain([far])[0]) == len(far)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/runs/*.pt")), ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_the_commands_use_a_saved_run_as_they_did(path, command):
    """These come from ``train``, with the arguments in their JSON files, on simulated tables and built-in data."""
    expected = json.loads(path.with_suffix(".json").read_text())
    _, *members = csv.reader(Path(shutil.copy(FOLDER / "members.csv", ".")).read_text().splitlines())
    Path("bags").mkdir()
    bags = {f"g{i}": members[5 * i : 5 * i + 5] for i in range(30)}
    for name, rows in bags.items():
        Path(f"bags/{name}.csv").write_text("v_los,radius\n" + "".join(f"{row[1]},{row[2]}\n" for row in rows))
    kinds = (f"{name},{'heavy' if float(rows[0][3]) > 2 else 'light'}\n" for name, rows in bags.items())
    Path("labels.csv").write_text("file,kind\n" + "".join(kinds))

    def cells(rows):
        return [float(cell) if cell[:1].isdigit() else cell for row in rows for cell in row]

    command("predict", f"checkpoint={path}", *expected["predict"])
    rows, header = csv.DictReader(Path("predictions.csv").read_text().splitlines()), expected["predicted"][0]
    found = [header, *([row[name] for name in header] for row in rows)][:6]
    assert cells(found) == pytest.approx(cells(expected["predicted"]), abs=1e-3)
    command("evaluate", f"checkpoint={path}", "noise=none", "hydra.run.dir=run")
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["seed"] == expected["seed"] and metrics["test"] == pytest.approx(expected["test"], abs=1e-3)
    names = [row.partition(",")[0] for row in Path("run/predictions.csv").read_text().splitlines()[1:]]
    assert (len(names), names[:5]) == (expected["test_bags"], expected["first_test_bags"])


def test_every_kind_has_a_fixture():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))
    assert {path.stem for path in (FOLDER / f"format{FORMAT_VERSION}").glob("*.pt")} == set(KINDS)


if __name__ == "__main__":
    from phasenet.estimators import BagClassifier, BagRegressor

    rng = np.random.default_rng(0)
    y = rng.uniform(1, 3, 120)
    X = [rng.normal([scale, 0], scale, (rng.integers(8, 30), 2)).round(2) for scale in y]
    for kind in KINDS:
        name, path = (
            kind.removesuffix("_classifier").removesuffix("_roles"),
            FOLDER / f"format{FORMAT_VERSION}" / f"{kind}.pt",
        )
        small = {
            "auto": {"width": 4, "ridge_frequencies": 2},
            "robust": {"width": 4, "ridge_frequencies": 4},
            "pgrr": {"outer_frequencies": 4},
            "ggrr": {"outer_frequencies": 4},
        }
        options = {"num_frequencies": 4, "settings": small.get(name), "absolute": [1], "random_state": 0}
        own = X
        if kind.endswith("_roles"):
            options |= {"weight": 2, "errors": {0: 3}, "categorical": [4], "covariates": [5], "missing": [-9]}
            more = (
                np.c_[rng.random((len(bag), 2)), rng.integers(3, size=len(bag)), [rng.random()] * len(bag)] for bag in X
            )
            own = [
                np.c_[np.where(rng.random(bag.shape) < 0.1, -9, bag), rest.round(2)]
                for bag, rest in zip(X, more, strict=True)
            ]
        if not path.exists():
            classes = kind.endswith("_classifier")
            estimator, labels = (BagClassifier, np.where(y > 2, "high", "low")) if classes else (BagRegressor, y)
            path.parent.mkdir(exist_ok=True)
            estimator(name, **options).fit(own, labels).save(path)
            bags = [bag.tolist() for bag in own[:3]]
            path.with_suffix(".json").write_text(json.dumps({"bags": bags, **answers(load(path), bags)}) + "\n")
