import pickle
import warnings

import matplotlib.font_manager  # noqa: F401 (Lightning imports it, and its first import writes a list of fonts)
import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from phasenet import Bags, load
from phasenet.errors import InputError, OutOfRangeWarning
from phasenet.estimators import BagClassifier, BagRegressor, FourierFeatures, PhaseFeatures
from phasenet.models import MODELS

rng = np.random.default_rng(0)
Y = rng.uniform(1, 4, 150)
X = [rng.exponential([scale, 1], (rng.integers(60, 120), 2)) for scale in Y]
DENSE = np.stack([bag[:60] for bag in X])


@pytest.mark.parametrize("model", MODELS)
def test_regressor_is_silent_and_survives_clone_and_pickle(model, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state()
    settings = {"outer_frequencies": 32} if model in ("pgrr", "ggrr") else None
    estimator = clone(
        BagRegressor(model, num_frequencies=np.int64(24), settings=settings, max_epochs=25, random_state=0)
    )
    assert estimator.fit(X[:120], Y[:120]).score(X[120:], Y[120:]) > 0.7
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir()) and not recwarn.list
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(pickle.loads(pickle.dumps(estimator)).predict(X), estimator.predict(X))
    lower, upper = estimator.predict_interval(X)
    assert ((lower <= Y) & (upper >= Y)).mean() > 0.75
    estimator.save("model.pt")
    assert load("model.pt").predict(X) == pytest.approx(estimator.predict(X), abs=1e-3)


@pytest.mark.parametrize("bags", [X, DENSE, Bags.from_list(X)], ids=["list", "array", "Bags"])
def test_searches_and_pipelines(bags):
    grid = {"model": ["plrr", "lgrr"], "num_frequencies": [8, 16]}
    assert (
        GridSearchCV(BagRegressor("plrr", random_state=0), grid, cv=2, error_score="raise").fit(bags, Y).best_score_
        > 0.6
    )
    for features in (FourierFeatures, PhaseFeatures):
        assert cross_val_score(make_pipeline(features(32, random_state=0), RidgeCV()), bags, Y, cv=2).min() > 0.5


@pytest.mark.parametrize("model", ["auto", "robust", "phase_net", "plrr"])
@pytest.mark.parametrize("names", [[False, True], ["low", "middle", "high"]])
def test_classifier(model, names):
    labels = np.array(names)[((Y - 1) / 3 * len(names)).astype(int)]
    estimator = BagClassifier(model, num_frequencies=16, max_epochs=20, random_state=0).fit(X[:110], labels[:110])
    probabilities = estimator.predict_proba(X[110:])
    assert estimator.classes_.tolist() == sorted(names) and probabilities.sum(1) == pytest.approx(1)
    assert estimator.score(X[110:], labels[110:]) > 0.7 and probabilities.max(1).mean() > 0.55


def test_every_form_of_input_gives_the_same_result():
    estimator = BagRegressor("glrr", num_frequencies=8, random_state=0).fit(DENSE, Y[:, None])
    expected = estimator.predict(DENSE)
    assert expected.shape == (150, 1)
    for form in (list(DENSE), torch.tensor(DENSE, requires_grad=True), Bags.from_dense(DENSE), DENSE.tolist()):
        assert np.array_equal(clone(estimator).fit(form, Y[:, None]).predict(form), expected)


def test_transformer_estimates_the_gaussian_kernel_far_from_the_origin():
    bags = [bag[:20] + 1e7 for bag in X[:3]]
    transformer = FourierFeatures(50_000, bandwidth=2.0, standardize=False, random_state=0)
    features = transformer.fit_transform(bags)
    exact = [[np.exp(-((a[:, None] - b) ** 2).sum(-1) / 8).mean() for a in bags] for b in bags]
    np.testing.assert_allclose(features @ features.T, exact, atol=0.006)
    assert len(transformer.get_feature_names_out()) == features.shape[1]


def test_log_dir_gets_files_and_a_second_fit_starts_afresh(tmp_path):
    estimator = BagRegressor("phase_net", num_frequencies=8, max_epochs=2, log_dir=tmp_path)
    estimator.fit(X, Y).set_params(num_frequencies=4).fit(X, Y)
    assert (tmp_path / "checkpoints/last.ckpt").exists() and (tmp_path / "earlier-1/checkpoints").exists()


@pytest.mark.parametrize(
    ("options", "bags", "labels", "message"),
    [
        ({"model": "forest"}, X, Y, "unknown model 'forest'"),
        ({"settings": {"depth": 3}}, X, Y, "unknown option model.depth"),
        ({"num_frequencies": 0}, X, Y, "at least 1"),
        ({"absolute": [2]}, X, Y, "from 0 to 1"),
        ({}, [[[1, 2], [1]]] * 150, Y, "bag 0 must be a rectangular"),
        ({}, X, Y[1:], "each of the 150 bags"),
        ({}, X, np.where(np.arange(150) == 7, np.nan, Y), "bag 7 is not finite"),
        ({}, X, 0 * Y, "nothing to learn"),
        ({}, X[:2], Y[:2], "too few bags"),
        ({}, X[0], X[0][:, 0], r"\(bags, points, features\)"),
    ],
)
def test_bad_input(options, bags, labels, message):
    with pytest.raises(ValueError, match=message):
        BagRegressor(**options).fit(bags, labels)


def test_data_frames_are_matched_by_name():
    frames = [pytest.importorskip("pandas").DataFrame(bag, columns=["a", "b"]) for bag in X]
    swapped = [frame[["b", "a"]] for frame in frames]
    regressor, features = (
        BagRegressor("lgrr", random_state=0).fit([frames[0], *swapped[1:]], Y),
        PhaseFeatures(4).fit(frames),
    )
    assert regressor.model_.schema.features == ["a", "b"] and regressor.score(X, Y) > 0.7
    assert np.array_equal(regressor.predict(swapped), regressor.predict(X))
    assert np.array_equal(features.transform(swapped), features.transform(X))
    with pytest.raises(ValueError, match="no column 'b'"):
        regressor.predict([frames[0].rename(columns={"b": "c"})])


@pytest.mark.parametrize("gap", [None, np.nan])
def test_missing_classes_and_groups(gap):
    labels = ["a", "b"] * 74 + [gap, "a"]
    with pytest.raises(ValueError, match="y is missing for bag 148"):
        BagClassifier().fit(X, labels)
    with pytest.raises(ValueError, match="groups is missing for bag 148"):
        BagRegressor().fit(X, Y, groups=labels)


@pytest.mark.filterwarnings("ignore::phasenet.errors.OutOfRangeWarning")
def test_training_on_one_point_bags_stays_sane_on_larger_ones():
    predictions = BagRegressor(max_epochs=3, random_state=0).fit([bag[:1] for bag in X], Y).predict(X)
    assert predictions.min() > 0.5 and predictions.max() < 4.5


def test_use_before_fit():
    for call in (BagRegressor().predict, BagClassifier().predict, PhaseFeatures().transform):
        with pytest.raises(NotFittedError):
            call(X)


def test_frames_are_read_by_name_and_a_change_of_unit_is_noticed():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    y = rng.uniform(1, 3, 40)
    X = [pd.DataFrame(rng.normal(0, scale, (30, 2)), columns=["v", "r"]) for scale in y]
    model = BagRegressor("lgrr", absolute=["v"], random_state=0).fit(X, y)
    with warnings.catch_warnings(action="error"):
        expected = model.predict(X)
    assert np.array_equal(model.predict([own.assign(site="a", v=-own.v)[["site", "r", "v"]] for own in X]), expected)
    with pytest.warns(OutOfRangeWarning, match="r is out of range.*check the units"):
        model.predict([own.assign(r=1000 * own.r) for own in X])


@pytest.mark.parametrize("name", ["plrr", "lgrr"])
def test_ridge_does_not_interpolate_fewer_bags_than_features(name):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.uniform(1, 3, 330)
        bags = [rng.exponential(scale, (40, 3)) for scale in y]
        assert BagRegressor(name, random_state=seed).fit(bags[:30], y[:30]).score(bags[30:], y[30:]) > 0.7


@pytest.mark.parametrize("kind", [BagRegressor, BagClassifier])
def test_masked_labels_are_never_used(kind):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    bags, masked = [rng.exponential(1 + label, (20, 1)) for label in y], np.ma.array(y, mask=np.arange(40) == 3)
    fitted = kind("glrr", num_frequencies=8).fit(bags, y)
    for call in (fitted.fit, fitted.score, lambda bags, weights: fitted.score(bags, y, weights)):
        with pytest.raises(InputError, match="masked"):
            call(bags, masked)
