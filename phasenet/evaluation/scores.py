"""Every score of a prediction."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from phasenet.models import Prediction
from phasenet.ops.tensors import Floats
from phasenet.schema import Schema

__all__ = ["error_name", "errors", "interval_scores", "scores"]

LEAST_PROBABILITY = 1e-15


def error_name(schema: Schema) -> str:
    """Return the score that ranks models: the lower, the better."""
    return "log_loss" if schema.classes else "rmse"


def errors(prediction: Prediction, targets: Floats) -> Floats:
    """Return the score of :func:`error_name`, for each entry of the prediction's leading axes."""
    if not prediction.schema.classes:
        return np.sqrt(((prediction.values - targets) ** 2).mean((-2, -1)))
    of_truth = prediction.values[..., np.arange(len(targets)), targets[:, 0].astype(int)]
    return -np.log(of_truth.clip(LEAST_PROBABILITY)).mean(-1)


def interval_scores(prediction: Prediction, targets: Floats) -> dict[str, float]:
    """Return the share of the labels that the intervals hold, and their mean width, if there are any."""
    if prediction.bounds is None:
        return {}
    lower, upper = prediction.bounds
    return {"coverage": float(((lower <= targets) & (targets <= upper)).mean()), "width": float((upper - lower).mean())}


def scores(prediction: Prediction, targets: Floats) -> dict[str, Any]:
    """Score a prediction against ``(B, T)`` targets. A score that is undefined is ``None``."""
    values, names, error = prediction.values, prediction.schema.targets, float(errors(prediction, targets))
    if prediction.schema.classes:
        true = targets[:, 0].astype(int)
        return {"log_loss": error, "accuracy": float((values.argmax(1) == true).mean()), "auc": _auc(values, true)}
    misses, spreads = values - targets, targets.std(0)
    r2 = float(1 - ((misses / spreads) ** 2).mean()) if np.ptp(targets, 0).all() else None
    found: dict[str, Any] = {"rmse": error, "mse": error**2, "mae": float(np.abs(misses).mean()), "r2": r2}
    if len(names) > 1:
        found["targets"] = {
            name: scores(Prediction(replace(prediction.schema, targets=[name]), values[:, [i]]), targets[:, [i]])
            for i, name in enumerate(names)
        }
    return found | interval_scores(prediction, targets)


def _auc(probabilities: Floats, true: np.ndarray) -> float | None:
    """Average the AUC of each class that is present against the rest."""
    from torchmetrics.functional.classification import binary_auroc  # slow to import

    present = np.unique(true)
    if len(present) < 2:
        return None
    return float(np.mean([binary_auroc(torch.tensor(probabilities[:, c]), torch.tensor(true == c)) for c in present]))
