"""Weights, known errors, gaps, categories and covariates, and the columns that would leak a label."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from phasenet import Bags, load
from phasenet.datasets import load_dataset
from phasenet.errors import InputError, OutOfRangeWarning
from phasenet.estimators import BagClassifier, BagRegressor
from phasenet.nn.errors import deconvolved
from phasenet.nn.gaps import Filler
from phasenet.tables import packing

QUICK = {"max_epochs": 2, "random_state": 0}
ROLES = {"weight": "p", "errors": {"v": "e"}, "covariates": ["z", "survey"], "absolute": ["v"]}


def catalogue(count=150, size=30, seed=0):
    """The label is the sum of what the velocities, a covariate, a survey's name and the share of red points say."""
    rng, bag = np.random.default_rng(seed), np.arange(count).repeat(size)
    spread, z, deep, red = rng.uniform(1, 3, count), rng.random(count), rng.random(count) < 0.5, rng.random(count)
    e, p = rng.uniform(0, 0.5, len(bag)), (rng.random(len(bag)) < 0.8).astype(float)
    v = np.where(p > 0, rng.normal(0, np.hypot(spread[bag], e)), rng.normal(0, 20, len(bag)))
    columns = {"v": v, "e": e, "p": p, "band": np.where(rng.random(len(bag)) < red[bag], "r", "g"), "z": z[bag]}
    labels = {"survey": np.where(deep, "deep", "wide")[bag], "y": (spread + 2 * z + deep + 2 * red)[bag]}
    return pd.DataFrame({"bag": bag, **columns, **labels})


def frames(table):
    return [rows.drop(columns=["bag", "y"]) for _, rows in table.groupby("bag")]


@pytest.fixture(scope="module")
def model():
    table = catalogue()
    table.loc[::9, "v"] = np.nan
    return BagRegressor(target="y", **ROLES, **QUICK).fit(table).model_


@pytest.mark.parametrize("name", ["auto", "robust", "phase_net", "glrr", "lgrr", "pgrr"])
def test_every_model_honours_the_roles_and_saves_them(name, device, tmp_path):
    settings = {"outer_frequencies": 64} if name == "pgrr" else None
    fitted = BagRegressor(name, target="y", settings=settings, **ROLES, random_state=0, accelerator=device)
    new = catalogue(seed=1)
    assert fitted.set_params(num_frequencies=16).fit(catalogue()).score(new) > (0.6 if name == "phase_net" else 0.8)
    fitted.save(tmp_path / "model.pt")
    assert load(tmp_path).predict(new.iloc[:, ::-1]) == pytest.approx(fitted.predict(new), abs=1e-3)


def test_tables_frames_and_arrays_agree():
    table = catalogue(60)
    table.loc[5, "v"] = table.loc[6, "band"] = None
    y, expected = table.y[::30], BagRegressor(target="y", **ROLES, **QUICK).fit(table).predict(table)
    nullable, arrays = frames(table.convert_dtypes()), [frame.to_numpy() for frame in frames(table)]
    assert np.allclose(BagRegressor(**ROLES, **QUICK).fit(nullable, y).predict(nullable), expected)
    chosen = BagRegressor("lgrr", feature_names=["v"], weight="p").fit(frames(catalogue(60)), y)
    assert chosen.feature_names_in_.tolist() == ["v", "p"]
    by_position = BagRegressor(weight=2, errors={0: 1}, covariates=[4, 5], categorical=[3, 5], absolute=[0], **QUICK)
    assert np.allclose(by_position.fit(arrays, y).predict(arrays), expected)
    data = load_dataset("table", path=table, bag="bag", target="y", **ROLES)
    assert np.allclose(BagRegressor(**QUICK).fit(data).predict(data), expected)


def test_a_model_takes_a_weight_for_repeats_and_ignores_other_bags(model):
    new = catalogue(8, seed=2).assign(e=0.0)
    new.loc[::7, "v"] = np.nan
    counts = np.arange(len(new)) % 3
    expected = model.predict_interval(new.assign(p=1.0).loc[new.index.repeat(counts)])
    weighted = new.assign(p=counts, v=new.v.where(counts > 0, 1e20))
    np.testing.assert_allclose(model.predict_interval(weighted), expected, atol=1e-3)
    np.testing.assert_allclose(model.predict_interval(weighted[:30][::-1]), np.array(expected)[:, :1], atol=1e-3)


def test_a_covariate_need_not_be_repeated(model):
    new = catalogue(5)
    once = new.assign(**{name: new[name].where(new.index % 30 == 7) for name in ("z", "survey")})
    assert np.array_equal(model.predict(once), model.predict(new))
    assert not load_dataset("table", path=once, bag="bag", target="y", **ROLES).gaps
    with pytest.raises(InputError, match=r"'z' is empty .* of bag '2'"):
        model.predict(once.assign(z=once.z.where(once.bag != 2)))


def test_covariates_count_when_one_bag_fills_a_block(monkeypatch):
    monkeypatch.setattr("phasenet.tables.dataset.BLOCK_VALUES", 200)
    fitted, new = BagRegressor("lgrr", target="y", **ROLES, random_state=0).fit(catalogue()), catalogue(seed=1)
    assert (fitted.model_.encoder.covariates.gain > 0).all() and fitted.model_.out_of_range(new)[:, 4].sum() == 0


def test_weighted_bags_reach_the_estimators():
    table, new = catalogue(), catalogue(seed=1)
    X, unseen = (Bags.from_index(own[["v"]].to_numpy(), own.bag.to_numpy(), own.p.to_numpy()) for own in (table, new))
    by_column = BagRegressor(target="y", weight="p", feature_names=["v"], **QUICK).fit(table)
    assert BagRegressor(**QUICK).fit(X, table.y[::30]).predict(unseen) == pytest.approx(
        by_column.predict(new), abs=1e-2
    )


def test_deconvolution_restores_the_moments_and_leaves_exact_values_alone():
    errors = torch.rand(2, 20_000, 1).double() * torch.tensor([0, 6]).view(2, 1, 1)
    bags = Bags.from_dense(5 + 2 * torch.randn(2, 20_000, 1) + errors * torch.randn(2, 20_000, 1))
    values, weights = deconvolved(bags, errors.view(-1, 1), bags.points.isnan(), 1)
    torch.testing.assert_close(values[:20_000], bags[0])
    assert (weights[:20_000] == 1).all() and weights[20_000:].mean() < 0.4
    assert [values[20_000:].mean(), values[20_000:].std()] == pytest.approx([5, 2], rel=0.03)


def test_a_model_of_an_exact_simulation_applies_to_data_with_errors():
    rng = np.random.default_rng(0)
    y, e = rng.uniform(0, 1, 900), np.repeat([0, 0, 2.0], 300)[:, None] * rng.uniform(0.5, 1.5, (900, 50))
    X = np.stack([rng.normal(0, np.hypot(np.exp(y)[:, None], e)), e], -1)
    model = BagRegressor(errors={0: 1}, absolute=[0], **QUICK).fit(X[:300], y[:300])
    lower, upper = (own.reshape(2, -1) for own in model.predict_interval(X[300:]))
    assert ((lower <= y[300:].reshape(2, -1)) & (y[300:].reshape(2, -1) <= upper)).mean(1).min() > 0.84
    assert (upper - lower)[1].mean() > 1.4 * (upper - lower)[0].mean() and not model.model_.out_of_range(
        X
    ).mean() > 0.02
    assert abs(np.mean(model.predict(X[600:]) - y[600:])) < 0.05


def test_a_gap_is_filled_from_its_point_and_its_bag():
    x = torch.randn(100, 40, 1).double() + 3 * torch.randn(100, 1, 1)
    whole = torch.cat([x, 2 * x + torch.randn(100, 1, 1), torch.randn(100, 1, 1).expand_as(x), torch.randn_like(x)], 2)
    missing = torch.rand(whole.shape) < 0.05
    bags, filler = Bags.from_dense(whole.masked_fill(missing, torch.nan), gaps=True), Filler(4)
    filler.fit(bags)
    filled, missing = filler(bags), missing.flatten(0, 1)
    alone = missing & (missing.sum(1, keepdim=True) == 1)
    assert ((filled.points - whole.flatten(0, 1)).abs() * alone)[:, :3].sum(0).div(alone.sum(0)[:3]).max() < 0.2
    assert torch.equal(filled.points[~missing], bags.points[~missing])


def test_every_way_to_mark_a_gap_gives_one_model():
    rng = np.random.default_rng(0)
    y, gaps = rng.random(60), rng.random((60, 20, 2)) < 0.1
    X = rng.normal(y[:, None, None], 1, gaps.shape)
    forms = (
        np.where(gaps, np.nan, X),
        np.ma.array(X, mask=gaps),
        list(np.ma.array(X, mask=gaps)),
        np.where(gaps, -99, X),
    )
    fits = [BagRegressor(noise=0, missing=[-99], **QUICK).fit(form, y) for form in forms]
    assert all(
        np.array_equal(own.predict(form), fits[0].predict(forms[0])) for own, form in zip(fits, forms, strict=True)
    )
    assert list(fits[0].model_.schema.gaps.values()) == pytest.approx(gaps.mean((0, 1)))
    with pytest.raises(InputError, match=r"column 'x\d' is empty .* plrr takes no gaps"):
        BagRegressor("plrr").fit(forms[0], y)


def test_gaps_that_go_with_the_label_are_learned():
    rng = np.random.default_rng(0)
    y = rng.uniform(0, 0.6, 200)
    X = rng.normal(size=(200, 100, 2))
    X[..., 1][rng.random((200, 100)) < y[:, None]] = np.nan
    assert BagRegressor(**QUICK).fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.85


@pytest.mark.parametrize("form", [lambda table: table, frames], ids=["table", "frames"])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("p", -1, "'p' is -1 at point 4 of bag '?1'?, but a weight"),
        ("p", np.nan, "'p' .*is empty"),
        ("e", -99, "'e' is -99 .* standard deviation"),
        ("e", np.nan, "'e' .*is empty"),
        ("z", -5, "'z' is different .* one value in a bag"),
        ("band", "u", "'band'.* is 'u', a category that the model was not trained on"),
    ],
)
def test_bad_values_are_named(model, form, column, value, message):
    new = catalogue(3)
    new.loc[34, column] = value
    with pytest.raises(InputError, match=message.replace("' .*is", "'.* is")):
        model.predict(form(new))


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        ({"p": 0.0}, ROLES, "weights in column 'p' are all zero in bag '0'"),
        ({"v": np.nan}, ROLES, "'v' has no values at all"),
        ({}, {"weight": "p", "covariates": ["p"]}, "'p' has two roles"),
        ({}, {"errors": {"v": "sigma"}}, "no column 'sigma'"),
        ({}, {"weight": 1}, "must name a table's columns"),
        ({"e": ["1", "2", "2..5"] * 200}, {}, "'2..5', which is not a number"),
        ({"e": [f"G{i}" for i in range(600)]}, {}, "column 'e' is 'G0', which is not a number"),
    ],
)
def test_bad_roles_are_named(change, roles, message):
    with pytest.raises(InputError, match=message):
        BagRegressor(target="y", **roles).fit(catalogue(20).assign(**change))


def test_a_category_of_the_test_bags_alone_is_named():
    table = catalogue(40).assign(part=lambda own: np.where(own.bag < 35, "train", "test"))
    table.loc[table.index[-1], "band"] = "u"
    fitted = BagRegressor("lgrr").fit(load_dataset("table", path=table, bag="bag", target="y", split="part"))
    with pytest.warns(OutOfRangeWarning, match="category 'u' of 'band'"):
        fitted.predict(table)


@pytest.mark.parametrize("memory", [packing.MEMORY_BYTES, 4096])
def test_the_commands_take_every_role(command, monkeypatch, memory):
    monkeypatch.setattr(packing, "MEMORY_BYTES", memory)
    monkeypatch.setattr("phasenet.tables.formats.arrow.batch_rows", lambda columns: 500)
    for name, table in {"old": catalogue(), "new": catalogue(40, seed=3)}.items():
        table = table.assign(sample_no=table.bag, notes="seen", v=table.v.where(table.index % 10 > 0, -999))
        table.drop(columns=["z", "survey", "y"]).rename(columns={"v": "v (km/s)"}).to_parquet(f"{name}.parquet")
        table[["bag", "survey", "z", "y"]][::-30].to_csv(f"{name}.csv", index=False)
    data = [
        "dataset=table",
        "dataset.path=old.parquet",
        "dataset.labels=old.csv",
        "dataset.bag=bag",
        "dataset.target=y",
    ]
    roles = [
        "dataset.weight=p",
        "dataset.errors={v (km/s):e}",
        "dataset.covariates=[z,survey]",
        "dataset.missing=[-999]",
    ]
    noise = ["noise.levels=[1]", "noise.repeats=1"]
    quick = ["trainer.max_epochs=1", "dataset.test_fraction=0.2", "hydra.run.dir=run"]
    printed, found = command("train", *data, *roles, *noise, *quick), json.loads(Path("run/metrics.json").read_text())
    for text in printed, Path("run/report.html").read_text(encoding="utf-8"):
        assert "Missing values: v (km/s) 10%" in text and "constant within every bag: sample_no, notes" in text
    assert found["test"]["r2"] > 0.75 and found["noise"][0]["rmse"] < 0.7 * found["mean_predictor"]["rmse"]
    command("evaluate", "checkpoint=run", *noise, "noise.protocol=physical", "hydra.run.dir=again")
    assert json.loads(Path("again/metrics.json").read_text())["test"] == found["test"]

    with pytest.raises(SystemExit, match="labels=FILE"):
        command("predict", "checkpoint=run", "input=new.parquet")
    assert "Missing values" in command("predict", "checkpoint=run", "input=new.parquet", "labels=new.csv")
    command(
        "evaluate",
        "checkpoint=run",
        *(own.replace("old", "new") for own in data[:3]),
        "noise=none",
        "hydra.run.dir=new",
    )
    predicted, scored = pd.read_csv("predictions.csv"), pd.read_csv("new/predictions.csv")
    assert np.allclose(predicted.prediction, scored.prediction, atol=1e-4) and predicted.out_of_range.isna().all()
    assert np.corrcoef(scored.prediction, scored.true)[0, 1] > 0.85


def test_test_noise_spares_all_but_measured_columns(model):
    from phasenet.evaluation.noise_sweep import NoiseOptions, noisy_prediction
    from phasenet.tables.reader import read

    bags, seen = read(catalogue(20), model.schema).everything(), []
    hook = model.core.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for protocol in "paper", "physical":
        noisy_prediction(model, bags, NoiseOptions.of(levels=[0, 3], repeats=1, protocol=protocol), 0)
    hook.remove()
    for clean, noisy in seen[:2], seen[2:]:
        assert (clean.points != noisy.points).any(0).tolist() == [True, False, False]
        torch.testing.assert_close(clean.covariates[:, :3], noisy.covariates[:, :3])
    with pytest.raises(InputError, match="'z', but noise goes only"):
        NoiseOptions.of(features=["z"]).mask(model.schema)


@pytest.mark.parametrize("copy", [lambda y: y, lambda y: 10**y, lambda y: -y.argsort().argsort()])
def test_a_column_that_restates_the_label_stops_the_fit(copy):
    rng = np.random.default_rng(0)
    y, X = rng.random(40), rng.normal(size=(40, 10, 2))
    X[..., 1] = copy(y)[:, None] + 1e-4 * X[..., 1]
    for estimator, labels in (BagRegressor("lgrr"), y), (BagClassifier("lgrr"), y > 0.5):
        with pytest.raises(InputError, match="'x1' only restates the label 'y'"):
            estimator.fit(X, labels)
    table = pd.DataFrame(
        {"bag": np.arange(40).repeat(10), "x": X[..., 0].ravel(), "twin": X[..., 1].ravel(), "y": y.repeat(10)}
    )
    with pytest.raises(InputError, match="'twin' only restates"):
        load_dataset("table", path=table, bag="bag", target="y")
    assert load_dataset("table", path=table, bag="bag", target="y", features=["twin"]).schema.names == ["twin"]
    X[..., 1] = copy(y)[:, None]
    assert BagRegressor("lgrr", covariates=[1]).fit(X, y).score(X, y) > 0.8
