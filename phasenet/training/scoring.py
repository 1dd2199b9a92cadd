"""Scoring a model on held-out bags, clean and under noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.intervals import COVERAGE
from phasenet.tensors import Floats
from phasenet.training.metrics import error_name, errors, scores
from phasenet.training.noise_sweep import NoiseOptions, noisy_outputs
from phasenet.training.reliance import reliance

__all__ = ["Assessment", "assess", "outputs_for", "predict_subset"]


@dataclass(frozen=True)
class Assessment:
    """A model's outputs and predictions for test bags, and the content of ``metrics.json``."""

    model: BagModel
    test: Subset
    outputs: Tensor
    predictions: Floats
    metrics: dict[str, Any]


def outputs_for(model: BagModel, bags: Subset) -> Tensor:
    """Return the core's outputs for some of a data set's bags."""
    return model.run(map(model.scaler, bags.blocks()))


def predict_subset(model: BagModel, bags: Subset) -> Floats:
    """Return predictions of shape ``(B, T)``, or probabilities."""
    return model.decode(outputs_for(model, bags)).numpy(force=True)


def _interval_scores(model: BagModel, outputs: Tensor, targets: Floats) -> dict[str, float]:
    if not model.calibration.supports(COVERAGE):
        return {}
    lower, upper = model.bounds(outputs, COVERAGE).numpy(force=True)
    return {"coverage": float(((lower <= targets) & (targets <= upper)).mean()), "width": float((upper - lower).mean())}


def _by_quartile(key: Floats, model: BagModel, outputs: Tensor, targets: Floats) -> list[dict[str, Any]]:
    """Return the first target's bias and coverage for the bags in each quartile of a key."""
    part, rows = np.searchsorted(np.quantile(key, [0.25, 0.5, 0.75]), key), []
    bias = model.decode(outputs).numpy(force=True)[:, 0] - targets[:, 0]
    for chosen in (part == number for number in np.unique(part)):
        rows.append({"from": float(key[chosen].min()), "to": float(key[chosen].max()), "bags": int(chosen.sum())})
        rows[-1] |= {
            "bias": float(bias[chosen].mean()),
            **_interval_scores(model, outputs[torch.from_numpy(chosen)], targets[chosen]),
        }
    return rows


def assess(model: BagModel, test: Subset, noise: NoiseOptions, seed: int) -> Assessment:
    """Score a model beside the mean of its training targets, and under each level of noise."""
    schema, outputs, sweep = model.schema, outputs_for(model, test), []
    predictions = model.decode(outputs).numpy(force=True)
    for level, noisy in zip(noise.levels, noisy_outputs(model, test, noise, seed) if noise.levels else [], strict=True):
        repeats = errors(model.decode(noisy).numpy(force=True), test.targets, schema)
        low, high = np.percentile(repeats, [5, 95]).tolist()
        sweep.append({"level": level, error_name(schema): float(repeats.mean()), "p05": low, "p95": high})
        sweep[-1] |= _interval_scores(model, noisy, test.targets)
    mean = np.broadcast_to(model.target_centre.numpy(force=True), predictions.shape)
    metrics = {
        "dataset": test.dataset.name,
        "simulated": test.dataset.simulated,
        "note": test.dataset.note,
        "targets": schema.targets,
        "model": model.settings.name,
        "seed": seed,
        "error": error_name(schema),
        "test": scores(predictions, test.targets, schema) | _interval_scores(model, outputs, test.targets),
        "mean_predictor": scores(mean, test.targets, schema),
        "noise_family": noise.family if sweep else None,
        "noise_protocol": noise.protocol if sweep else None,
        "noise": sweep,
        "reliance": reliance(model, test),
    }
    if not schema.classes:
        metrics["by_target"] = _by_quartile(test.targets[:, 0], model, outputs, test.targets)
        metrics["by_size"] = _by_quartile(test.sizes.astype(float), model, outputs, test.targets)
    return Assessment(model, test, outputs, predictions, metrics)
