"""Models that earlier versions saved must keep loading, and keep their predictions.

To add those of a new format or model, run this file. It never rewrites a fixture.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from phasenet import load
from phasenet.models import MODELS
from phasenet.models.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved_models"
KINDS = [*MODELS, "robust_classifier"]


def answers(model, bags):
    if model.schema.classes:
        return {"labels": model.predict(bags).tolist(), "numbers": model.predict_proba(bags).tolist()}
    return {"labels": [], "numbers": np.array([model.predict(bags), *model.predict_interval(bags)]).tolist()}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.pt")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_model_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = answers(load(path), expected["bags"])
    assert found["labels"] == expected["labels"]
    np.testing.assert_allclose(found["numbers"], expected["numbers"], atol=1e-3)


def test_every_kind_has_a_fixture():
    assert {path.stem for path in (FOLDER / f"format{FORMAT_VERSION}").glob("*.pt")} == set(KINDS)


if __name__ == "__main__":
    from phasenet.estimators import BagClassifier, BagRegressor

    rng = np.random.default_rng(0)
    y = rng.uniform(1, 3, 120)
    X = [rng.normal([scale, 0], scale, (rng.integers(8, 30), 2)).round(2) for scale in y]
    for kind in KINDS:
        name, path = kind.removesuffix("_classifier"), FOLDER / f"format{FORMAT_VERSION}" / f"{kind}.pt"
        small = {
            "robust": {"width": 4, "ridge_frequencies": 4},
            "pgrr": {"outer_frequencies": 4},
            "ggrr": {"outer_frequencies": 4},
        }
        options = {"num_frequencies": 4, "settings": small.get(name), "absolute": [1], "random_state": 0}
        if not path.exists():
            estimator, labels = (BagRegressor, y) if kind == name else (BagClassifier, np.where(y > 2, "high", "low"))
            estimator(name, **options).fit(X, labels).save(path)
            bags = [bag.tolist() for bag in X[:3]]
            path.with_suffix(".json").write_text(json.dumps({"bags": bags, **answers(load(path), bags)}) + "\n")
