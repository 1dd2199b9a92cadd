"""Scoring a model on held-out bags, clean and under noise."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from phasenet.evaluation.drivers import Drivers, drivers
from phasenet.evaluation.noise_sweep import NoiseOptions, noisy_prediction
from phasenet.evaluation.reliance import reliance
from phasenet.evaluation.scores import confidence, error_name, error_ratio, errors, interval_scores, scores
from phasenet.models import BagModel, Prediction
from phasenet.models.novelty import FLAG
from phasenet.ops.tensors import Floats, Integers
from phasenet.tables.dataset import Subset

__all__ = ["Assessment", "Trial", "assess", "pooled"]


class Trial(NamedTuple):
    """A model, and bags that it did not train on."""

    model: BagModel
    bags: Subset


@dataclass(frozen=True)
class Assessment:
    """The predictions for test bags, or for all the bags from cross-validation, and the content of ``metrics.json``.

    Attributes:
        folds: Each bag's, if there are any.
        drivers: The points that drive the predictions, if those are better than chance.
    """

    model: BagModel
    test: Subset
    prediction: Prediction
    folds: Integers | None
    metrics: dict[str, Any]
    drivers: Drivers | None


def pooled(trials: list[Trial]) -> tuple[Subset, Prediction, list[float]]:
    """Return several trials' bags and predictions, one after another, and each trial's error."""
    predictions = [model.prediction(bags, model.coverage) for model, bags in trials]
    each = [float(errors(own, bags.targets)) for own, (_, bags) in zip(predictions, trials, strict=True)]
    return sum((bags for _, bags in trials[1:]), trials[0].bags), Prediction.joined(predictions), each


def _by_group(test: Subset, prediction: Prediction, mean: Prediction) -> list[dict[str, Any]]:
    names, numbers = np.unique(test.groups, return_inverse=True)
    members = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])
    return [
        {
            "group": str(name),
            "bags": len(rows),
            error_name(prediction.schema): float(errors(prediction[rows], test.targets[rows])),
            "mean_predictor": float(errors(mean[rows], test.targets[rows])),
        }
        for name, rows in zip(names, members, strict=True)
    ]


def _flagged(prediction: Prediction) -> float:
    return float(np.mean(cast(Floats, prediction.novelty) < FLAG))


def _mean_reliance(trials: list[Trial]) -> dict[str, Any]:
    found = [reliance(*trial) for trial in trials]
    shares = [own["phase_share"] for own in found if own["phase_share"] is not None]
    rises = {name: float(np.mean([own["features"][name] for own in found])) for name in found[0]["features"]}
    return {"features": rises, "phase_share": float(np.mean(shares)) if shares else None}


def _by_quartile(key: Floats, prediction: Prediction, targets: Floats) -> list[dict[str, Any]]:
    """Return the first target's bias and coverage for the bags in each quartile of a key."""
    part, rows = np.searchsorted(np.quantile(key, [0.25, 0.5, 0.75]), key), []
    bias = prediction.values[:, 0] - targets[:, 0]
    for chosen in (part == number for number in np.unique(part)):
        rows.append({"from": float(key[chosen].min()), "to": float(key[chosen].max()), "bags": int(chosen.sum())})
        rows[-1] |= {"bias": float(bias[chosen].mean()), **interval_scores(prediction[chosen], targets[chosen])}
    return rows


def assess(model: BagModel, scored: Subset | list[Trial], noise: NoiseOptions, seed: int) -> Assessment:
    """Score a model beside the mean of its training targets, and under each level of noise.

    ``scored`` is its test bags, or else the folds of a cross-validation of its settings.
    """
    trials = [Trial(model, scored)] if isinstance(scored, Subset) else scored
    (test, prediction, each), schema, sweep = pooled(trials), model.schema, []
    if noise.levels:
        noise = noise.for_bags(len(test))
        noisy = Prediction.joined([noisy_prediction(*trial, noise, seed + i) for i, trial in enumerate(trials)])
        for number, (level, repeats) in enumerate(zip(noise.levels, errors(noisy, test.targets), strict=True)):
            low, high = np.percentile(repeats, [5, 95]).tolist()
            sweep.append({"level": level, error_name(schema): float(repeats.mean()), "p05": low, "p95": high})
            sweep[-1] |= interval_scores(noisy[number], test.targets) | {"flagged": _flagged(noisy[number])}
    folds = np.repeat(np.arange(len(trials)), [len(bags) for _, bags in trials])
    mean = Prediction(schema, np.array([own.labels.mean.numpy(force=True) for own, _ in trials])[folds])
    intervals = confidence(prediction, test.targets, test.groups)
    intervals["error_ratio"] = error_ratio(prediction, mean, test.targets, test.groups)
    better = intervals["error_ratio"][1] < 1
    metrics = {
        "dataset": test.dataset.name,
        "simulated": test.dataset.simulated,
        "note": test.dataset.note,
        "targets": schema.targets,
        "gaps": test.dataset.gaps,
        "left_out": schema.left_out,
        "model": model.settings.name,
        "seed": seed,
        "error": error_name(schema),
        "test": scores(prediction, test.targets),
        "mean_predictor": scores(mean, test.targets),
        "confidence": intervals,
        "better_than_chance": better,
        "flagged": _flagged(prediction),
        "folds": each if len(trials) > 1 else None,
        "noise_family": noise.family if sweep else None,
        "noise_protocol": noise.protocol if sweep else None,
        "noise": sweep,
        "reliance": _mean_reliance(trials),
    }
    if not schema.classes:
        metrics["by_target"] = _by_quartile(test.targets[:, 0], prediction, test.targets)
        metrics["by_size"] = _by_quartile(test.sizes.astype(float), prediction, test.targets)
    if test.dataset.groups is not None:
        metrics["by_group"] = _by_group(test, prediction, mean)
    order, found = test.index.argsort(), drivers(trials) if better else None
    metrics["drivers"] = found and {side.title: side.traits for side in found.sides}
    return Assessment(model, test[order], prediction[order], folds[order] if len(trials) > 1 else None, metrics, found)
