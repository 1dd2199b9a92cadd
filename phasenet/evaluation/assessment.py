"""Scoring a model on held-out bags, clean and under noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phasenet.evaluation.noise_sweep import NoiseOptions, noisy_prediction
from phasenet.evaluation.reliance import reliance
from phasenet.evaluation.scores import error_name, errors, interval_scores, scores
from phasenet.models import BagModel, Prediction
from phasenet.ops.tensors import Floats
from phasenet.tables.dataset import Subset

__all__ = ["Assessment", "assess"]


@dataclass(frozen=True)
class Assessment:
    """A model's prediction for test bags, and the content of ``metrics.json``."""

    model: BagModel
    test: Subset
    prediction: Prediction
    metrics: dict[str, Any]


def _by_quartile(key: Floats, prediction: Prediction, targets: Floats) -> list[dict[str, Any]]:
    """Return the first target's bias and coverage for the bags in each quartile of a key."""
    part, rows = np.searchsorted(np.quantile(key, [0.25, 0.5, 0.75]), key), []
    bias = prediction.values[:, 0] - targets[:, 0]
    for chosen in (part == number for number in np.unique(part)):
        rows.append({"from": float(key[chosen].min()), "to": float(key[chosen].max()), "bags": int(chosen.sum())})
        rows[-1] |= {"bias": float(bias[chosen].mean()), **interval_scores(prediction[chosen], targets[chosen])}
    return rows


def assess(model: BagModel, test: Subset, noise: NoiseOptions, seed: int) -> Assessment:
    """Score a model beside the mean of its training targets, and under each level of noise."""
    schema, prediction, sweep = model.schema, model.prediction(test, model.coverage), []
    if noise.levels:
        noisy = noisy_prediction(model, test, noise, seed)
        for number, (level, repeats) in enumerate(zip(noise.levels, errors(noisy, test.targets), strict=True)):
            low, high = np.percentile(repeats, [5, 95]).tolist()
            sweep.append({"level": level, error_name(schema): float(repeats.mean()), "p05": low, "p95": high})
            sweep[-1] |= interval_scores(noisy[number], test.targets)
    mean = Prediction(schema, np.broadcast_to(model.labels.mean.numpy(force=True), prediction.values.shape))
    metrics = {
        "dataset": test.dataset.name,
        "simulated": test.dataset.simulated,
        "note": test.dataset.note,
        "targets": schema.targets,
        "model": model.settings.name,
        "seed": seed,
        "error": error_name(schema),
        "test": scores(prediction, test.targets),
        "mean_predictor": scores(mean, test.targets),
        "noise_family": noise.family if sweep else None,
        "noise_protocol": noise.protocol if sweep else None,
        "noise": sweep,
        "reliance": reliance(model, test),
    }
    if not schema.classes:
        metrics["by_target"] = _by_quartile(test.targets[:, 0], prediction, test.targets)
        metrics["by_size"] = _by_quartile(test.sizes.astype(float), prediction, test.targets)
    return Assessment(model, test, prediction, metrics)
