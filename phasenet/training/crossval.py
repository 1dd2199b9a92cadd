"""Cross-validation of any model."""

from dataclasses import replace

import numpy as np

from phasenet.datasets.splits import divide, hold_out
from phasenet.evaluation.assessment import Trial
from phasenet.models import Settings
from phasenet.training.fit import fit
from phasenet.training.job import Job

__all__ = ["FOLDS", "cross_validate"]

FOLDS = 5


def cross_validate(settings: Settings, job: Job, folds: int, split_seed: int) -> list[Trial]:
    """Return each of k folds of a job's bags, with a model that was fitted to the other folds.

    A group's bags share a fold. Each fit stops, tunes and calibrates within the other folds, so the fold that it is
    scored on steers nothing.
    """
    parts, options, trials = job.parts, replace(job.options, enable_progress_bar=False), []
    bags = parts.fitting[parts.fitting.index.argsort()]
    shares = len(parts.validation) / len(bags), len(parts.calibration or []) / len(bags)
    for fold in divide(bags, [1.0] * folds, split_seed):
        others = hold_out(bags[~np.isin(bags.index, fold.index)], *shares, split_seed)
        trials.append(Trial(fit(settings, Job(others, options, job.seed)).model, fold))
    return trials
