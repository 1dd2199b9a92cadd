"""Scores of predictions, from torchmetrics. It is slow to import, so that waits until a score is asked for."""

from typing import Any

import numpy as np
import torch

from phasenet.schema import Schema
from phasenet.tensors import Floats

__all__ = ["error_name", "errors", "scores"]


LEAST_PROBABILITY = 1e-15


def error_name(schema: Schema) -> str:
    """Return the score that ranks models: the lower, the better."""
    return "log_loss" if schema.classes else "rmse"


def errors(predictions: Floats, targets: Floats, schema: Schema) -> Floats:
    """Return the score of :func:`error_name` over the last two axes of several sets of predictions."""
    if not schema.classes:
        return np.sqrt(((predictions - targets) ** 2).mean((-2, -1)))
    of_truth = predictions[..., np.arange(len(targets)), targets[:, 0].astype(int)]
    return -np.log(of_truth.clip(LEAST_PROBABILITY)).mean(-1)


def scores(predictions: Floats, targets: Floats, schema: Schema) -> dict[str, Any]:
    """Score ``(B, T)`` predictions, or ``(B, classes)`` probabilities. A score that is undefined is ``None``."""
    predicted, true = torch.tensor(predictions), torch.tensor(targets)
    if schema.classes:
        return _classification(predicted, true[:, 0].long())
    found = _regression(predicted, true)
    if len(schema.targets) > 1:
        found["targets"] = {name: _regression(predicted[:, [i]], true[:, [i]]) for i, name in enumerate(schema.targets)}
    return found


def _regression(predicted: torch.Tensor, true: torch.Tensor) -> dict[str, Any]:
    from torchmetrics import functional

    mse = functional.mean_squared_error(predicted, true).item()
    mae = functional.mean_absolute_error(predicted, true).item()
    # torchmetrics takes a sum of squares below 1e-4 for zero, and loses digits to a large mean: standardise first.
    centre, spread = true.mean(0), true.std(0, correction=0)
    r2 = functional.r2_score((predicted - centre) / spread, (true - centre) / spread).item() if spread.all() else None
    return {"rmse": mse**0.5, "mse": mse, "mae": mae, "r2": r2}


def _classification(probabilities: torch.Tensor, true: torch.Tensor) -> dict[str, Any]:
    from torchmetrics import functional
    from torchmetrics.functional.classification import binary_auroc

    count, present = probabilities.shape[1], true.unique()
    aucs = [binary_auroc(probabilities[:, c], true == c).item() for c in present] if len(present) > 1 else []
    one_hot = torch.nn.functional.one_hot(true, count).double()
    return {
        "log_loss": functional.kl_divergence(one_hot, probabilities.clamp(LEAST_PROBABILITY)).item(),
        "accuracy": functional.accuracy(probabilities, true, "multiclass", num_classes=count).item(),
        "auc": sum(aucs) / len(aucs) if aucs else None,
    }
