"""Cross-validation of any model."""

from dataclasses import replace
from typing import Any

import numpy as np

from phasenet.datasets import Split
from phasenet.datasets.splits import divide
from phasenet.models import Settings
from phasenet.training.fit import fit
from phasenet.training.options import TrainerOptions
from phasenet.training.scoring import predict_subset, regression_metrics

__all__ = ["cross_validate"]


def cross_validate(
    settings: Settings, split: Split, folds: int, options: TrainerOptions, seed: int, split_seed: int
) -> dict[str, Any]:
    """Score a model on each of k folds of the training and validation bags, after fitting it on the other folds.

    A group's bags share a fold. Each fit stops and tunes on its own share of the other folds, so the fold that it
    is scored on steers nothing. Returns the scores of all the folds' predictions together, and each fold's RMSE.
    """
    bags, names = split.train + split.validation, split.train.dataset.schema.targets
    parts, predictions = divide(bags, [1.0] * folds, split_seed), []
    for part in parts:
        train, validation = divide(
            bags[~np.isin(bags.index, part.index)], [len(split.train), len(split.validation)], split_seed
        )
        model = fit(settings, train, validation, replace(options, enable_progress_bar=False), seed).model
        predictions.append(predict_subset(model, part))
    each = [regression_metrics(own, part.targets, names)["rmse"] for own, part in zip(predictions, parts, strict=True)]
    return regression_metrics(np.concatenate(predictions), np.concatenate([part.targets for part in parts]), names) | {
        "folds": each
    }
