"""Cross-validation of any model."""

from dataclasses import replace
from typing import Any

import numpy as np

from phasenet.datasets import Parts
from phasenet.datasets.splits import divide, hold_out
from phasenet.models import Settings
from phasenet.training.fit import fit
from phasenet.training.metrics import errors, scores
from phasenet.training.options import TrainerOptions
from phasenet.training.scoring import predict_subset

__all__ = ["cross_validate"]


def cross_validate(
    settings: Settings, parts: Parts, folds: int, options: TrainerOptions, seed: int, split_seed: int
) -> dict[str, Any]:
    """Score a model on each of k folds of all but the test bags, after fitting it on the other folds.

    A group's bags share a fold. Each fit stops and tunes on its own share of the other folds, so the fold that it
    is scored on steers nothing. Returns the scores of all the folds' predictions together, and each fold's error.
    """
    bags, schema = parts.fitting, parts.train.dataset.schema
    options = replace(options, enable_progress_bar=False)
    held_out, predictions = divide(bags, [1.0] * folds, split_seed), []
    for fold in held_out:
        others = hold_out(bags[~np.isin(bags.index, fold.index)], len(parts.validation) / len(bags), 0, split_seed)
        predictions.append(predict_subset(fit(settings, others, options, seed).model, fold))
    each = [float(errors(own, fold.targets, schema)) for own, fold in zip(predictions, held_out, strict=True)]
    targets = np.concatenate([fold.targets for fold in held_out])
    return {**scores(np.concatenate(predictions), targets, schema), "folds": each}
