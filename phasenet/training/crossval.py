"""Cross-validation of any model."""

from dataclasses import replace
from typing import Any

import numpy as np

from phasenet.datasets.splits import divide, hold_out
from phasenet.evaluation.scores import errors, scores
from phasenet.models import Prediction, Settings
from phasenet.training.fit import fit
from phasenet.training.job import Job

__all__ = ["cross_validate"]


def cross_validate(settings: Settings, job: Job, folds: int, split_seed: int) -> dict[str, Any]:
    """Score a model on each of k folds of all but the test bags, after fitting it on the other folds.

    A group's bags share a fold. Each fit stops and tunes on its own share of the other folds, so the fold that it
    is scored on steers nothing. Returns the scores of all the folds' predictions together, and each fold's error.
    """
    bags, options = job.parts.fitting, replace(job.options, enable_progress_bar=False)
    held_out, predictions = divide(bags, [1.0] * folds, split_seed), []
    for fold in held_out:
        others = hold_out(bags[~np.isin(bags.index, fold.index)], len(job.parts.validation) / len(bags), 0, split_seed)
        predictions.append(fit(settings, Job(others, options, job.seed)).model.prediction(fold))
    each = [float(errors(own, fold.targets)) for own, fold in zip(predictions, held_out, strict=True)]
    return {
        **scores(Prediction.joined(predictions), np.concatenate([fold.targets for fold in held_out])),
        "folds": each,
    }
