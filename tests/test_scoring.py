"""What a run's scores rest on, and which labels it takes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score

from phasenet import load
from phasenet.datasets import load_dataset
from phasenet.errors import InputError
from phasenet.estimators import BagRegressor, predictors

TABLE = ["dataset=table", "dataset.path=t.csv", "dataset.bag=bag", "dataset.target=y", "dataset.features=[x]"]
QUICK = ["model.noise=0", "trainer.max_epochs=1", "noise=none", "hydra.run.dir=run"]


def table(labels, signal=1.0, seed=0):
    labels, bags = np.asarray(labels), np.arange(len(labels)).repeat(20)
    x = np.random.default_rng(seed).normal(signal * labels.astype(float)[bags])
    return pd.DataFrame({"bag": bags, "site": bags % 6, "x": x, "y": labels[bags]})


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_few_bags_are_all_scored_out_of_fold_and_all_learned_from(command):
    table(np.arange(60) // 6 % 2).to_csv("t.csv", index=False)
    printed = command("train", *TABLE, *QUICK, "dataset.group=site")
    found, written = metrics(), pd.read_csv("run/predictions.csv")
    assert "all 60 bags, by 5-fold cross-validation" in printed and "no better than chance" not in printed
    assert written.bag.tolist() == list(range(60)) and (written.groupby(written.bag % 6).fold.nunique() == 1).all()
    assert found["test"]["auc"] == pytest.approx(sklearn.metrics.roc_auc_score(written.true, written.probability_1))
    low, high = found["confidence"]["log_loss"]
    assert low < found["test"]["log_loss"] < high and [own["bags"] for own in found["by_group"]] == [10] * 6
    assert len(load("run").origin.trained) == 60

    command("evaluate", "checkpoint=run", "noise=none", "hydra.run.dir=again")
    assert metrics("again")["test"] == found["test"]


def test_pure_noise_is_no_better_than_chance(command):
    table(np.arange(60) % 2, signal=0).to_csv("t.csv", index=False)
    printed = command("train", *TABLE, *QUICK)
    assert "no better than chance" in printed and "relies most" not in printed and not metrics()["better_than_chance"]


def test_evaluate_leaves_out_training_bags_under_any_name_and_order(command):
    y = np.linspace(0, 3, 50)
    old, new = table(y), table(y[:7], seed=1)
    BagRegressor("lgrr", target="y", feature_names=["x"]).fit(old).save("model.pt")
    old = old.assign(bag=old.bag + 100).sample(frac=1, random_state=0)
    pd.concat([old, new]).to_csv("t.csv", index=False)
    assert "trained on 50 of the 57" in command("evaluate", "checkpoint=model.pt", *TABLE[:2], *QUICK[2:])
    assert pd.read_csv("run/predictions.csv").bag.tolist() == list(range(7))
    old.to_csv("t.csv", index=False)
    with pytest.raises(SystemExit, match="trained on all of these bags"):
        command("evaluate", "checkpoint=model.pt", *TABLE[:2])


@pytest.mark.parametrize("labels", [[0, 1], [0.0, 1.0], [False, True]])
def test_two_valued_flags_are_classes(labels, tmp_path):
    table(labels * 5).to_csv(path := tmp_path / "t.csv", index=False)
    assert len(load_dataset("table", path=str(path), bag="bag", target="y").schema.classes) == 2


def test_a_few_integer_codes_need_a_task():
    options = {"path": table([1, 2, 3] * 5), "bag": "bag", "target": "y"}
    with pytest.raises(InputError, match=r"1, 2, 3, which could be codes or amounts: set dataset\.task"):
        load_dataset("table", **options)
    assert load_dataset("table", **options, task="classification").schema.classes == ["1", "2", "3"]


@pytest.mark.parametrize("wild", [-999, 9999, 1e20])
def test_a_wild_label_is_named(wild, command):
    y = np.where(np.arange(40) == 17, wild, np.linspace(0.5, 1.5, 40))
    table(y, signal=0).to_csv("t.csv", index=False)
    with pytest.raises(SystemExit, match="of bag '17' is"):
        command("train", *TABLE, *QUICK)
    with pytest.raises(InputError, match="of bag 17 is"):
        BagRegressor().fit(np.ones((40, 3, 1)), y)


def test_long_tailed_labels_are_not_wild():
    rng = np.random.default_rng(0)
    for y in rng.lognormal(0, 3, (10, 40)):
        assert BagRegressor("lgrr").fit(rng.normal(size=(40, 3, 1)), y).n_features_in_ == 1


def test_groups_reach_fit_through_routing(monkeypatch):
    rng, seen, fit = np.random.default_rng(0), [], predictors.fit
    X, y, groups = rng.normal(size=(60, 5, 1)), rng.normal(size=60), np.arange(60) % 12
    monkeypatch.setattr(predictors, "fit", lambda settings, job: seen.append(job.parts) or fit(settings, job))
    with sklearn.config_context(enable_metadata_routing=True):
        cross_val_score(BagRegressor("lgrr"), X, y, cv=GroupKFold(3), params={"groups": groups})
    assert [len(set(parts.fitting.groups)) for parts in seen] == [8] * 3
    assert not any(set(parts.train.groups) & set(parts.validation.groups) for parts in seen)


def test_feature_names_are_kept_only_if_given():
    frame, estimator = table(np.linspace(0, 3, 30)), BagRegressor("lgrr", target="y", feature_names=["x"])
    assert estimator.fit(frame).feature_names_in_.tolist() == ["x"]
    assert not hasattr(estimator.fit(frame.x.to_numpy().reshape(30, 20, 1), frame.y[::20]), "feature_names_in_")
