import numpy as np
import pytest
import torch
from scipy.stats import norm, rankdata
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from phasenet import load
from phasenet.estimators import BagClassifier, BagRegressor
from phasenet.nn.ranks import NormalScores
from phasenet.ops.kernels import cpu
from phasenet.training import auto
from phasenet.training.kernel_ridge import KernelPath, group_blocks, whitener

QUICK = {"noise": 0, "max_epochs": 2, "random_state": 0}


def spreads(count, size=40, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.uniform(1, 3, count)
    return rng.normal(size=(count, size, 2)) * y[:, None, None], y


@pytest.mark.parametrize("landmarks", [40, 6])
def test_left_out_predictions_are_those_of_refitting_without_the_group(landmarks):
    points, targets = torch.randn(40, 3).double(), torch.randn(40, 2).double()
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(8), [1, 1, 2, 2, 3, 5, 12, 14]))
    kernel = (-torch.cdist(points, points[:landmarks]).square() / 4).exp() + 1
    path, features = KernelPath(kernel, targets), kernel @ whitener(kernel[:landmarks])
    for penalty, found in zip(path.penalties.tolist(), path.left_out(group_blocks(groups, kernel.device)), strict=True):
        for out in groups == np.arange(8)[:, None]:
            if landmarks == 40:
                model, X = KernelRidge(penalty, kernel="precomputed"), kernel[:, ~out]
            else:
                model, X = Ridge(penalty, fit_intercept=False), features
            np.testing.assert_allclose(found[out], model.fit(X[~out], targets[~out]).predict(X[out]), atol=1e-6)


def test_normal_scores_follow_the_ranks_of_skewed_and_tied_columns():
    points = torch.stack([(3 * torch.randn(5000)).exp(), torch.randint(3, (5000,)).float(), torch.ones(5000)], 1)
    scores = NormalScores(3)
    scores.fit(points)
    expected = norm.ppf(((rankdata(points, axis=0) - 0.5) / 5000).clip(1e-3, 1 - 1e-3))
    np.testing.assert_allclose(scores(points), expected, atol=0.2)


def test_one_telling_column_is_found_among_many_idle_ones():
    rng = np.random.default_rng(0)
    y, X = rng.uniform(0.5, 2, 250), rng.normal(size=(250, 60, 80))
    X[..., 7] *= y[:, None]
    X[..., 8:] += rng.normal(size=(250, 1, 72))
    assert BagRegressor(**QUICK).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.8


def test_a_rare_kind_of_cell_is_found_on_the_raw_scale():
    rng = np.random.default_rng(0)
    centres, y = rng.choice([0.0, 3.0], (5, 10)), np.arange(80) % 2
    kinds = np.array([rng.choice(4, 600, p=rng.dirichlet([5] * 4)) for _ in y])
    kinds[y == 1, :6] = 4
    X = 150 * np.sinh(centres[kinds] + rng.normal(0, 0.5, (80, 600, 10)))
    assert roc_auc_score(y[40:], BagClassifier(**QUICK).fit(X[:40], y[:40]).predict_proba(X[40:])[:, 1]) > 0.95


def test_labels_that_span_decades_keep_their_relative_error_when_saved(tmp_path):
    rng = np.random.default_rng(0)
    y = 10 ** rng.uniform(0, 4, 300)
    X = rng.normal(size=(300, 100, 2)) * y[:, None, None] ** (1 / 3)
    BagRegressor(**QUICK).fit(X[:200], y[:200]).save(tmp_path / "model.pt")
    assert np.median(abs(load(tmp_path).predict(X[200:]) / y[200:] - 1)) < 0.25
    assert load(tmp_path).predict_interval(X[200:])[0].min() > 0


@pytest.mark.parametrize("model", ["auto", "lgrr"])
def test_positive_labels_get_no_negative_predictions(model):
    X, y = spreads(100)
    X += y[:, None, None]
    fitted = BagRegressor(model, max_epochs=2, random_state=0).fit(X, (y - 1.5).clip(0))
    assert fitted.predict(X).min() >= 0 and fitted.predict_interval(X)[0].min() == 0


def test_intervals_exist_from_twenty_bags():
    new, truth = spreads(300, seed=99)
    bounds = [BagRegressor(**QUICK).fit(*spreads(20, seed=seed)).predict_interval(new) for seed in range(10)]
    assert 0.85 < np.mean([(lower <= truth) & (truth <= upper) for lower, upper in bounds]) < 0.97


def test_bags_beyond_those_that_make_the_choices_are_learned_from(monkeypatch):
    (X, y), (new, truth) = spreads(600, 200), spreads(200, 200, 1)
    whole = BagRegressor(**QUICK).fit(X, y).score(new, truth)
    monkeypatch.setattr(auto, "MOST_BAGS", 15)
    streamed = BagRegressor(**QUICK).fit(X, y).score(new, truth)
    monkeypatch.setattr(auto, "refit_stack", lambda *arguments: None)
    assert 1 - streamed < min(1.5 * (1 - whole), 0.7 * (1 - BagRegressor(**QUICK).fit(X, y).score(new, truth)))


def test_only_views_with_weight_are_computed(monkeypatch):
    X, y = spreads(100)
    model, forward, calls = BagRegressor(**QUICK, accelerator="cpu").fit(X, y).model_, cpu.forward, []
    kept = model.core.clean.used[0]
    for part in model.core.clean.used[1:]:
        part.clear()
    monkeypatch.setattr(cpu, "forward", lambda *arguments: calls.append(1) or forward(*arguments))
    model.predict(X)
    assert len(calls) == len(kept.views) + bool(model.core.shares[:, 2].any())


@pytest.mark.parametrize("count", [4, 9])
@pytest.mark.parametrize("kind", ["identical", "single points", "duplicates"])
def test_degenerate_bags_give_predictions_among_the_labels(kind, count):
    X, y = spreads(count)
    X = {"identical": 0 * X + 1, "single points": X[:, :1], "duplicates": X[np.arange(count) % 2]}[kind]
    predictions = BagRegressor(max_epochs=2, random_state=0).fit(X, y).predict(X)
    assert predictions.min() > 0.5 and predictions.max() < 3.5
    assert BagClassifier(max_epochs=2, random_state=0).fit(X, np.arange(count) % 2).predict_proba(X).shape == (count, 2)
