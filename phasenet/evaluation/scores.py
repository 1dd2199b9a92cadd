"""Every score of a prediction."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from phasenet.models import Prediction
from phasenet.ops.tensors import Floats, Integers
from phasenet.schema import Schema

__all__ = ["confidence", "error_name", "error_ratio", "errors", "interval_scores", "scores"]

LEAST_PROBABILITY = 1e-15
RESAMPLED_BAGS = 1_000_000  # in all the resamples together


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


def _resamples(groups: NDArray[Any]) -> Iterator[Integers]:
    """Yield the rows of bootstrap samples of whole groups; always the same ones."""
    rng, (names, numbers) = np.random.default_rng(0), np.unique(groups, return_inverse=True)
    for _ in range(np.clip(RESAMPLED_BAGS // len(groups), 40, 400)):
        counts = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        yield np.repeat(np.arange(len(groups)), counts[numbers])


def confidence(prediction: Prediction, targets: Floats, groups: NDArray[Any]) -> dict[str, list[float]]:
    """Return each score's 95% interval."""
    draws = [scores(prediction[rows], targets[rows]) for rows in _resamples(groups)]
    defined = {name: [draw[name] for draw in draws if isinstance(draw[name], float)] for name in draws[0]}
    return {name: np.percentile(values, [2.5, 97.5]).tolist() for name, values in defined.items() if values}


def error_ratio(prediction: Prediction, baseline: Prediction, targets: Floats, groups: NDArray[Any]) -> list[float]:
    """Return the 95% interval of the error over a baseline's."""
    both = Prediction(prediction.schema, np.stack([prediction.values, baseline.values]))
    own, other = np.transpose([errors(both[:, rows], targets[rows]) for rows in _resamples(groups)])
    return np.percentile(own / other.clip(1e-300), [2.5, 97.5]).tolist()


def _auc(probabilities: Floats, true: Integers) -> float | None:
    """Average the AUC of each class that is present against the rest."""
    from torchmetrics.functional.classification import binary_auroc  # slow to import

    present = np.unique(true)
    if len(present) < 2:
        return None
    return float(np.mean([binary_auroc(torch.tensor(probabilities[:, c]), torch.tensor(true == c)) for c in present]))
