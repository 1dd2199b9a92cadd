import copy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from phasenet import Bags, load
from phasenet.datasets import Dataset, load_split
from phasenet.datasets.splits import SplitOptions, split_dataset
from phasenet.errors import DivergenceError, InputError
from phasenet.evaluation.assessment import assess
from phasenet.evaluation.noise_sweep import NoiseOptions, noisy_prediction
from phasenet.evaluation.reliance import reliance
from phasenet.evaluation.scores import scores
from phasenet.models import MODELS, BagModel, Prediction, model_settings, save
from phasenet.schema import Schema
from phasenet.training import crossval, source
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions
from phasenet.training.ridge import RidgePath, moments

Y = Schema(["x"], ["y"])


def fitted(split, name, epochs=15, device="cpu", seed=0, **changes):
    small = {"outer_frequencies": 32} if name in ("pgrr", "ggrr") else {}
    small = {"ridge_frequencies": 16, "width": 16} if name in ("auto", "robust") else small
    settings = model_settings(name, **{"num_frequencies": 24, **small, **changes})
    options = TrainerOptions.of(max_epochs=epochs, accelerator=device, enable_progress_bar=False)
    return fit(settings, Job(split, options, seed))


def predict_subset(model, bags):
    return model.prediction(bags).values


def changed(split, **fields):
    dataset = replace(split.train.dataset, **fields)
    return replace(split, **{name: replace(part, dataset=dataset) for name, part in vars(split).items()})


def error_ratio(model, split):
    found = assess(model, split.test, NoiseOptions.of(levels=[]), 0).metrics
    return found["test"]["rmse"] / found["mean_predictor"]["rmse"]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_and_predicts_consistently(small, name, device, tmp_path):
    model, bags = fitted(small, name, device=device).model, [bag.numpy() for bag in small.test.gather()]
    assert error_ratio(model, small) < 0.65
    expected = model.predict(bags)
    assert expected.shape == (len(bags),)
    assert np.array_equal(fitted(small, name, device=device).model.predict(bags), expected)

    save(model, tmp_path / "model.pt")
    assert torch.load(tmp_path / "model.pt", weights_only=True)["version"] == 2
    assert np.array_equal(load(tmp_path, device).predict(bags), expected)
    close = pytest.approx(expected, abs=1e-3)
    assert load(tmp_path).predict([-bag[::-1] for bag in bags]) == close  # neither order nor, here, sign matters
    assert np.concatenate([model.train().predict([bag]) for bag in bags]) == close


@pytest.mark.parametrize("name", ["auto", "robust", "phase_net", "plrr"])
def test_units_constant_columns_and_wild_values_do_not_matter(small, name):
    bags = small.train.dataset.bags
    speed = 13.8 + 1e-7 * bags.points.abs()
    speed[::5000] = 1e9
    schema = replace(small.train.dataset.schema, features=["speed", "constant"], absolute=[])
    awkward = changed(
        small,
        bags=bags.with_points(torch.cat([speed, 0 * speed + 0.1], 1)),
        schema=schema,
        targets=1e-9 * small.train.dataset.targets,
    )
    assert error_ratio(fitted(awkward, name).model, awkward) < 1.25 * error_ratio(fitted(small, name).model, small)


@pytest.mark.parametrize("name", ["auto", "robust", "fourier_net", "glrr"])
def test_several_targets(small, name):
    y = small.train.dataset.targets
    split = changed(
        small, targets=np.hstack([y, -1000 * y]), schema=replace(small.train.dataset.schema, targets=["a", "b"])
    )
    result = assess(fitted(split, name).model, split.test, NoiseOptions.of(levels=[1], repeats=2), 0)
    assert result.prediction.values[:, 1] == pytest.approx(-1000 * result.prediction.values[:, 0], rel=1e-4)
    assert result.metrics["test"]["targets"]["b"]["r2"] > 0.6


@pytest.mark.parametrize("name", ["auto", "robust", "phase_net", "plrr"])
def test_test_bags_steer_nothing_and_streaming_changes_nothing(small, name, monkeypatch):
    expected = predict_subset(fitted(small, name, 3).model, small.test)
    data = small.train.dataset
    held_out = torch.from_numpy(np.isin(np.arange(len(data.bags)), small.test.index))[:, None]
    points = torch.where(data.bags.per_point(held_out), 1e5, data.bags.points)
    spoiled = changed(small, bags=data.bags.with_points(points), targets=np.where(held_out, 99, data.targets))
    monkeypatch.setattr(source, "RESIDENT_BYTES", 0)
    assert np.array_equal(predict_subset(fitted(spoiled, name, 3).model, small.test), expected)


def test_network_stops_early_on_its_best_weights(small):
    noise = changed(small, targets=np.random.default_rng(0).normal(size=small.train.dataset.targets.shape))
    result = fitted(noise, "phase_net", 500)
    assert result.chosen["epochs"] == result.chosen["best_epoch"] + 20


def test_frequencies_can_stay_fixed(small):
    runs = [(1, False), (3, False), (3, True)]
    first, fixed, learned = (
        fitted(small, "phase_net", n, learn_frequencies=learn).model.core.layer.frequencies for n, learn in runs
    )
    assert torch.equal(first, fixed) and not torch.equal(first, learned)


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_is_named(small, rate, device):
    with pytest.raises(DivergenceError, match=r"model\.learning_rate"):
        fitted(small, "phase_net", learning_rate=rate, device=device)


def test_the_ridge_search_does_not_depend_on_how_many_bags_fit_a_block(small, monkeypatch):
    ungrouped = changed(small, groups=None)
    monkeypatch.setattr("phasenet.training.ridge.LEFT_OUT_BAGS", 30)
    settings, options = model_settings("glrr", num_frequencies=16), TrainerOptions.of()
    expected = [fit(settings, Job(ungrouped, options, seed)).chosen for seed in range(3)]
    monkeypatch.setattr("phasenet.training.source.BLOCK_BAGS", 3)
    assert [fit(settings, Job(ungrouped, options, seed)).chosen for seed in range(3)] == expected


def test_ridge_path_agrees_with_scikit_learn():
    features, targets = torch.randn(40, 60).double() + 3, torch.randn(40, 2).double()
    sums = moments(features[:15], targets[:15]) + moments(features[15:], targets[15:])
    path = RidgePath(sums, 2, torch.tensor([1e-3, 10], dtype=torch.float64))
    left_out = path.left_out_errors(features[:15], targets[:15])
    for penalty, solution, error in zip([1e-3, 10], path.solutions, left_out, strict=True):
        ridge = Ridge(penalty).fit(features, targets)
        np.testing.assert_allclose(solution, np.vstack([ridge.intercept_, ridge.coef_.T]), atol=1e-6)
        unseen = cross_val_predict(ridge, features.numpy(), targets.numpy(), cv=len(features))
        assert error.item() == pytest.approx(np.mean((unseen - targets.numpy())[:15] ** 2), rel=1e-5)


@pytest.mark.parametrize("name", ["plrr", "glrr", "lgrr", "pgrr", "ggrr"])
def test_ridge_models_agree_with_scikit_learn_on_their_features(small, name):
    penalties = [1e-4, 1e-2, 1.0]
    result = fitted(small, name, penalties=penalties)
    model, core = result.model, result.model.core

    def features(part):
        return core.features(core.summarise(model.encoder(part.gather()))).double().numpy()

    def ridge(penalty, train, test):
        return Ridge(penalty).fit(features(train), train.targets[:, 0]).predict(features(test))

    errors = [
        np.mean((ridge(p, small.train, small.validation) - small.validation.targets[:, 0]) ** 2) for p in penalties
    ]
    assert result.chosen["penalty"] == penalties[np.argmin(errors)]
    assert np.mean((result.validation.values - small.validation.targets) ** 2) == pytest.approx(min(errors), rel=1e-4)
    expected = ridge(result.chosen["penalty"], small.train + small.validation, small.test)
    assert model.predict(small.test.gather()) == pytest.approx(expected, abs=1e-5)


def test_cross_validation_keeps_groups_together_and_test_bags_out(small, monkeypatch):
    seen, groups = [], small.train.dataset.groups
    monkeypatch.setattr(crossval, "fit", lambda settings, job: seen.append(job.parts) or fit(settings, job))
    trials = crossval.cross_validate(model_settings("lgrr"), Job(small, TrainerOptions.of(), 0), 3, 0)
    for parts, (_, scored) in zip(seen, trials, strict=True):
        all_parts = filter(None, [*vars(parts).values(), scored, small.test])
        assert sorted(g for part in all_parts for g in set(groups[part.index])) == list(range(67))
    assert len(trials) == 3 and sum(len(scored) for _, scored in trials) == len(small.fitting)


def test_metrics_do_not_depend_on_units():
    true, predicted = np.array([[1.0], [2.0], [6.0]]), np.array([[2.0], [2.0], [4.0]])
    found = scores(Prediction(Y, predicted), true)
    assert found == pytest.approx({"mse": 5 / 3, "rmse": (5 / 3) ** 0.5, "mae": 1, "r2": 1 - 5 / 14})
    assert scores(Prediction(Y, 13.8 + 1e-6 * predicted), 13.8 + 1e-6 * true)["r2"] == pytest.approx(found["r2"])
    assert scores(Prediction(Y, predicted[:1]), true[:1])["r2"] is None


@pytest.mark.parametrize(
    ("protocol", "features", "expected"),
    [("paper", None, [1, 1]), ("paper", ["b"], [0, 1]), ("physical", None, [1, 0])],
)
def test_noise_protocols(small, protocol, features, expected):
    data = small.train.dataset
    points = torch.cat([data.bags.points, data.bags.per_point(torch.randn(len(data.bags), 1))], 1)
    split = changed(
        small, bags=data.bags.with_points(points), schema=replace(data.schema, features=["a", "b"], absolute=[])
    )
    model, seen = copy.deepcopy(fitted(split, "lgrr").model), []
    model.core.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].points))
    noisy_prediction(model, split.test, NoiseOptions.of(levels=[3], protocol=protocol, features=features), 0)
    added = torch.stack(seen) - model.encoder(split.test.gather()).points
    ratios = added.square().mean((0, 1)) / model.encoder.standardise(points).var(0)
    assert ratios.tolist() == pytest.approx([1.5 * share for share in expected], rel=0.1, abs=1e-9)


def test_physical_noise_comes_before_the_absolute_value(small):
    model, lowest = fitted(small, "lgrr").model, []
    model.core.register_forward_pre_hook(lambda _, inputs: lowest.append(inputs[0].points.min().item()))
    for protocol in ("paper", "physical"):
        noisy_prediction(model, small.test, NoiseOptions.of(levels=[1], repeats=1, protocol=protocol), 0)
    assert lowest[0] < model.encoder.standardise(torch.zeros(1, 1)).item() <= lowest[1]


def test_an_absolute_feature_may_be_spelled_loosely():
    model = BagModel(model_settings("lgrr"), Schema(["r", "v_los"], ["y"], absolute=["V los"]))
    assert model.encoder.absolute.tolist() == [False, True]


def test_bags_in_another_unit_are_flagged(small):
    model, bags = fitted(small, "lgrr").model, small.test.gather()
    assert not model.out_of_range(bags).any()
    assert all(model.out_of_range(bags.with_points(factor * bags.points)).all() for factor in (1e3, 1e-3))
    with pytest.warns(UserWarning, match="check the units"):
        assert np.isfinite(model.predict([[[1e300]]])).all()
    with pytest.raises(InputError, match="2 features, but the model takes 1: v_los"):
        model.predict(Bags.from_dense(torch.ones(1, 3, 2)))


@pytest.mark.parametrize("dataset", ["gama", "aerosol_sim", "dark_matter"])
def test_phase_net_reaches_its_target(dataset):
    split = load_split(dataset)
    model = fitted(split, "phase_net", 5 if dataset == "dark_matter" else 60, num_frequencies=128).model
    assert error_ratio(model, split) <= 0.55


def test_loading_needs_neither_hydra_nor_lightning(small, tmp_path):
    save(fitted(small, "plrr").model, tmp_path / "model.pt")
    script = f"import phasenet, sys; phasenet.load({str(tmp_path)!r}).predict([[[1.0]]]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"hydra", "omegaconf", "lightning", "matplotlib", "pyarrow"} & set(loaded)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


def test_bad_model_files_are_named(small, tmp_path):
    save(fitted(small, "plrr").model, path := tmp_path / "model.pt")
    whole, content = path.read_bytes(), torch.load(path)
    for data in (whole[: len(whole) // 2], b"", b"bag,x\n"):
        path.write_bytes(data)
        with pytest.raises(InputError, match="truncated or damaged"):
            load(path)
    for other, message in [
        ({"weight": torch.ones(1)}, "not a phasenet model"),
        ({**content, "origin": Trap()}, "not written by phasenet"),
        ({**content, "version": 99}, "format 99.*upgrade"),
        ({**content, "settings": {"name": "os.system"}}, "no model 'os.system'"),
        ({**content, "state": {}}, "is damaged"),
    ]:
        torch.save(other, path)
        with pytest.raises(InputError, match=message):
            load(path)


def test_no_damage_to_a_model_file_changes_its_predictions(small, tmp_path):
    model, bags, path = fitted(small, "pgrr").model.cpu(), small.test.gather(), tmp_path / "model.pt"
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        save(model, path)
    whole, expected, refused = path.read_bytes(), load(path).predict_interval(bags), 0
    for start in range(0, len(whole), 257):
        for damage in (bytes(4096), bytes([whole[start] ^ 1])):
            path.write_bytes((whole[:start] + damage + whole[start + len(damage) :])[: len(whole)])
            try:
                assert np.array_equal(load(path).predict_interval(bags), expected)
            except InputError:
                refused += 1
    assert refused > len(whole) / 257


@pytest.fixture(scope="module")
def skewed():
    """Bags of 20 to 400 points, labelled with the mean of a skewed feature. A second feature is idle."""
    rng = np.random.default_rng(0)
    y, sizes = rng.uniform(0, 1, 1500), (20 * 20 ** rng.random(1500)).astype(int)
    bags = Bags.from_list(
        [rng.exponential(size=(n, 2)) + np.array([mean, 0]) for mean, n in zip(y, sizes, strict=True)]
    )
    dataset = Dataset("skewed", Schema(["shifted", "idle"], ["y"]), bags, y[:, None], [])
    return split_dataset(dataset, SplitOptions(0.4, 0.1, 0.2, 0))


@pytest.mark.parametrize("model", ["auto", "robust"])
def test_training_with_noise_resists_it_and_knows_when_it_is_unsure(skewed, model):
    def report(name):
        return assess(
            fitted(skewed, name).model, skewed.test, NoiseOptions.of(levels=[1, 3], repeats=2, family="laplace"), 0
        )

    result, ridge = report(model), report("glrr").metrics
    robust = result.metrics
    assert robust["test"]["rmse"] < 1.05 * ridge["test"]["rmse"]
    assert robust["noise"][1]["rmse"] < 0.85 * ridge["noise"][1]["rmse"]
    assert all(0.85 < own["test"]["coverage"] < 0.95 for own in (robust, ridge))
    assert robust["noise"][0]["coverage"] > 0.8 and robust["noise"][0]["width"] > 1.3 * robust["test"]["width"]
    assert robust["by_size"][0]["width"] > 1.3 * robust["by_size"][-1]["width"]
    assert robust["reliance"]["phase_share"] > (0.8 if model == "robust" else 0.5)
    assert robust["reliance"]["features"]["shifted"] > 10 * abs(robust["reliance"]["features"]["idle"])

    bags = list(skewed.test.gather())
    usual, tiny = (np.diff(result.model.predict_interval([bag[:n] for bag in bags]), axis=0).mean() for n in (20, 4))
    assert tiny > 1.3 * usual


def test_a_width_is_learned_from_amplitude():
    rng = np.random.default_rng(0)
    y = rng.uniform(1, 3, (300, 1))
    dataset = Dataset("widths", Y, Bags.from_dense(y[:, None] * rng.normal(size=(300, 200, 1))), y, [])
    split = split_dataset(dataset, SplitOptions(0.2, 0.2, 0, 0))
    model = fitted(split, "robust", noise=0).model
    assert error_ratio(model, split) < 0.3 and reliance(model, split.test)["phase_share"] < 0.2
    with pytest.raises(InputError, match=r"0\.9 coverage needs 10 calibration bags, and this model had 0"):
        model.predict_interval(split.test.gather())


def test_intervals_take_the_conformal_rank_of_unseen_bags(small):
    model = fitted(small, "lgrr").model
    assert not set(small.calibration.index) & {*small.train.index, *small.validation.index, *small.test.index}
    bags, model.caution.fallback.usual[0] = small.calibration.gather(), 1e6  # so that no bag is strange
    model.caution.fallback.ramps += 1e6
    lower, upper = model.predict_interval(bags, 0.8)
    misses = np.sort(abs(model.predict(bags) - small.calibration.targets[:, 0]) / (upper - lower) * 2)
    assert misses[int(np.ceil(0.8 * (len(misses) + 1))) - 1] == pytest.approx(1, rel=1e-4)


def test_classification_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.dirichlet(np.ones(3), 50), rng.integers(3, size=50)
    expected = {
        "log_loss": metrics.log_loss(labels, probabilities),
        "accuracy": metrics.accuracy_score(labels, probabilities.argmax(1)),
        "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
    }
    assert scores(Prediction(replace(Y, classes=list("abc")), probabilities), labels[:, None] * 1.0) == pytest.approx(
        expected
    )
