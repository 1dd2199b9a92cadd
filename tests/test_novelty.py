"""Novelty, the fallback, and points' influences. All the bags are simulated."""

import json
import pickle
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from phasenet import Bags, load
from phasenet.errors import ChanceWarning, OutOfRangeWarning
from phasenet.estimators import BagClassifier, BagRegressor

pytestmark = pytest.mark.filterwarnings("ignore::phasenet.errors.OutOfRangeWarning")
HEIGHT = np.array([0, 0, 1])
MODELS = ["auto", "robust", "lgrr", "plrr"]


def draw(count, seed, low=0, high=1, size=50):
    """The label sets the first column's spread and the second one's mean. The third is a height in centimetres."""
    rng = np.random.default_rng(seed)
    y, X = rng.uniform(low, high, count), rng.normal(size=(count, size, 3))
    X[..., 0] *= np.exp(y)[:, None]
    X[..., 1] += 2 * y[:, None]
    X[..., 2] = 170 + 8 * X[..., 2] + rng.normal(0, 3, (count, 1))
    return X, y


@cache
def fitted(model):
    return BagRegressor(model, feature_names=["v", "colour", "height"], max_epochs=25, random_state=0).fit(
        *draw(400, 0)
    )


@cache
def classifier():
    X, y = draw(300, 0)
    return BagClassifier("glrr", random_state=0).fit(X, np.digitize(y, [0.2, 0.5]))


def outcome(model, X, y):
    """Return the shares that are covered and that are wrong without a flag, and the mean width."""
    lower, upper = model.predict_interval(X)
    covered = (lower <= y) & (y <= upper)
    return covered.mean(), (~covered & (model.novelty(X) >= 0.01)).mean(), (upper - lower).mean()


def shifts():
    X, y = draw(300, 1)
    yield "above the training labels", *draw(300, 2, 1.3, 1.5)
    yield "too few points", X[:, :1], y
    yield "too few points", X[:, :8], y
    yield "height is out of range", X / [1, 1, 2.54], y
    yield "v has", X + (np.arange(50) < 15)[:, None] * [10, 0, 0], y
    yield "noisier", X + np.random.default_rng(0).normal(size=X.shape) * [2, 1.5, 10], y


@pytest.mark.parametrize("model", MODELS)
def test_a_prediction_holds_up_or_is_flagged_with_its_reason(model):
    model, (X, y) = fitted(model), draw(2000, 3)
    assert np.mean(model.novelty(X) < 0.01) < 0.03 and np.mean(model.novelty(X) < 0.3) == pytest.approx(0.3, abs=0.08)
    with warnings.catch_warnings(action="error"):
        covered, _, width = outcome(model, X, y)
    assert covered > 0.82
    for reason, X, y in shifts():
        with pytest.warns(OutOfRangeWarning, match=reason) as caught:
            predicted = model.predict(X)
        _, wrong, wider = outcome(model, X, y)
        assert len(caught) == 1 and wrong <= 0.15 and wider > width and abs(predicted - 0.5).max() < 0.61


@pytest.mark.parametrize("model", MODELS)
def test_a_smaller_sample_gives_the_same_answer_with_a_wider_interval(model):
    model, (X, y) = fitted(model), draw(600, 4)
    covered, _, widths = zip(*(outcome(model, X[:, :size], y) for size in (50, 25, 8, 3, 1)), strict=True)
    answers = np.array([model.predict(X[:, :size]) for size in (50, 25, 8, 3, 1)])
    assert min(covered[1:]) >= 0.85 and np.diff(widths).min() > 0
    assert abs(answers.mean(1) - answers[0].mean()).max() < 0.04 and answers[-1].std() < 0.75 * answers[0].std()


def test_a_sample_of_a_rich_bag_is_not_taken_for_a_poor_one():
    rng = np.random.default_rng(0)
    y = rng.uniform(0, 1, 700)
    X = [rng.normal(0, np.exp(2 * own), (int(20 * 15**own), 1)) for own in y]
    model, rich = BagRegressor("ggrr", random_state=0).fit(X[:500], y[:500]), np.flatnonzero(y[500:] > 0.7) + 500
    samples = [X[bag][:30] for bag in rich]
    assert abs(np.mean(model.predict(samples) - y[rich])) < 0.07 and outcome(model, samples, y[rich])[0] >= 0.85


def test_probabilities_fade_to_the_classes_shares():
    model, (X, _) = classifier(), draw(300, 5)
    shares = model.model_.labels.mean.numpy()
    distances = [abs(model.predict_proba(own) - shares).mean() for own in (X, X[:, :8], X[:, :1], 1000 * X)]
    assert np.diff(distances).max() < 0 and distances[-1] < 0.01


def test_an_absurd_known_error_leaves_the_prior():
    X, y = draw(200, 0, size=30)
    X[..., 2] = 0.1
    model = BagRegressor(errors={0: 2, 1: 2}, max_epochs=5, noise=0, random_state=0).fit(X, y)
    X[..., 2] = 1e6
    X[..., :2] += np.random.default_rng(0).normal(0, 1e6, (200, 30, 2))
    assert abs(model.predict(X) - 0.5).max() < 0.1 and outcome(model, X, y)[0] > 0.9


def test_few_training_bags_still_flag_a_far_one():
    model, (X, _) = BagRegressor("glrr", random_state=0).fit(*draw(15, 0)), draw(200, 1)
    assert (model.novelty(X + 40 * HEIGHT) < 0.01).mean() > 0.9 and (model.novelty(X) < 0.01).mean() < 0.1


def test_the_warning_covers_every_bag_and_the_whole_file():
    model, (X, _) = fitted("plrr"), draw(5000, 6, size=50)
    X[-1, :, 2] /= 2.54
    with pytest.warns(OutOfRangeWarning, match=r"height is out of range \(1\)"):
        model.predict(X)
    site = X[:100] + 3 * HEIGHT
    assert np.mean(model.novelty(site) < 0.01) < 0.1
    with pytest.warns(OutOfRangeWarning, match="As a whole, the bags differ from the training bags: height is higher"):
        model.predict(site)
    assert model.novelty(X[:1]) == pytest.approx(model.novelty(X)[0], rel=1e-3)


def test_a_feature_that_never_varied_is_watched_but_not_used():
    X, y = draw(60, 0)
    X[..., 2] = 0.1
    model = BagRegressor("glrr", random_state=0).fit(X, y).model_
    assert not model.out_of_range(X.astype(np.float32)).any() and model.out_of_range(X + HEIGHT)[:, 2].all()
    assert model.predict(X + HEIGHT) == pytest.approx(model.predict(X), abs=1e-5)


@pytest.mark.parametrize("model", [*MODELS, "classifier"])
def test_influences_agree_with_removing_points(model, device):
    X, (model, method) = (
        draw(40, 7, size=200)[0],
        (classifier(), "predict_proba") if model == "classifier" else (fitted(model), "predict"),
    )
    model = pickle.loads(pickle.dumps(model)).set_params(accelerator=device)
    with torch.inference_mode():
        found = np.array(model.explain(X))
    real = (getattr(model, method)(X) - getattr(model, method)(X[:, 4:])).reshape(40, -1)
    assert found.shape == (40, 200, real.shape[1]) and all(own.grad is None for own in model.model_.parameters())
    assert np.linalg.norm(found[:, :4].sum(1) - real) < 0.25 * np.linalg.norm(real)


def test_a_points_influence_grows_with_its_weight():
    X = draw(5, 8)[0]
    weights = np.tile([0, 2] + [1] * 48, (5, 1))
    found = np.array(fitted("plrr").explain(Bags.from_dense(X, weights=weights)))
    X[:, 0] = X[:, 1]
    assert not found[:, 0].any() and found[:, 1] == pytest.approx(
        2 * np.array(fitted("plrr").explain(X))[:, 1], abs=1e-5
    )


def table(X, **labels):
    frame = pd.DataFrame(X.reshape(-1, 3), columns=["v", "colour", "height"])
    return frame.assign(
        bag=np.arange(len(X)).repeat(X.shape[1]), **{name: own.repeat(X.shape[1]) for name, own in labels.items()}
    )


def test_predict_writes_reasons_and_each_points_row(command, monkeypatch):
    fitted("plrr").save("model.pt")
    X = draw(30, 9)[0]
    X[3, :, 2] /= 2.54
    frame = table(X).sample(frac=1, random_state=0).assign(bag=lambda own: "=" + own.bag.astype(str))
    frame.iloc[600, 0] = np.nan
    Path("new").mkdir()
    frame[:700].to_csv("new/a.csv", index=False), frame[700:].to_parquet("new/b.parquet")
    monkeypatch.setattr("phasenet.ops.bags.BLOCK_VALUES", 900)  # several blocks
    expected = np.concatenate(load("model.pt").explain(frame.dropna()))
    for name, reader in {"points.csv": pd.read_csv, "points.parquet": pd.read_parquet}.items():
        for _ in range(2):  # its own output may be replaced
            command("predict", "checkpoint=model.pt", "input=new", f"points={name}", "drop_missing=true")
        points = reader(name)
        rows = frame.iloc[points.row + 700 * points.source.str.endswith("b.parquet")]
        assert rows.index.equals(pd.concat([own for _, own in frame.dropna().groupby("bag", sort=False)]).index)
        assert points.bag.tolist() == ("'" * name.endswith("csv") + rows.bag).tolist()
        np.testing.assert_allclose(points[["influence"]], expected, atol=1e-5)
    found = pd.read_csv("predictions.csv", index_col="bag")
    assert found.reason["'=3"] == "height is out of range" and found.reason.notna().equals(found.novelty < 0.01)
    for name, message in {"new/a.csv": "would overwrite", "predictions.csv": "name two files"}.items():
        with pytest.raises(SystemExit, match=message):
            command("predict", "checkpoint=model.pt", "input=new", f"points={name}")


def test_the_report_names_the_points_that_matter(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    rng = np.random.default_rng(0)
    X, cases = rng.normal(size=(120, 200, 3)), np.arange(120) % 2 == 0
    X[cases, :6] += [3.5, -3.5, 0]
    table(X, status=np.where(cases, "case", "control"), age=rng.random(120)).to_parquet("cells.parquet")
    options = "dataset=table dataset.path=cells.parquet dataset.bag=bag dataset.target=status dataset.test_fraction=0.3"
    command(
        "train", *options.split(), "trainer.max_epochs=3", "noise=none", "model.noise=0", "folds=2", "hydra.run.dir=run"
    )
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert json.loads(Path("run/metrics.json").read_text())["drivers"]["speak for case"] == {
        "v": "high",
        "colour": "low",
    }
    assert "<h1>Predicting status from cells.parquet" in page and "<td>left out</td><td>age" in page
    figures = "roc", "calibration", "confusion", "driving points", "learning curve", "stack weights"
    assert all(f'alt="{name}"' in page for name in figures) and "2-fold cross-validation" in page
    assert [own.step for own in EventAccumulator("run").Reload().Scalars("validation/auc")] == [0, 1, 2]
    leading = [np.argsort(-own[:, 0])[:4] for own in load("run").explain(X[cases])]
    assert np.mean(np.less(leading, 6)) >= 0.8


def test_a_model_no_better_than_chance_explains_nothing(command):
    X, y = draw(100, 0)
    table(X, y=y[::-1]).to_csv("my.csv", index=False)
    options = "dataset=table dataset.path=my.csv dataset.bag=bag dataset.target=y model=glrr noise=none"
    printed = command("train", *options.split(), "hydra.run.dir=run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert not any(words in printed + page for words in ("relies", "reliance", "The points", "driving"))
    assert "explain nothing" in command("predict", "checkpoint=run", "input=my.csv", "points=points.csv")
    with pytest.warns(ChanceWarning):
        BagRegressor("glrr", random_state=0).fit(X, y[::-1]).explain(X)
