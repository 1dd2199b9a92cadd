"""Fitting any model. The commands and the estimators both come through here."""

from collections.abc import Callable
from dataclasses import replace

from phasenet.errors import InputError
from phasenet.models import BagModel, Settings
from phasenet.models.settings import AutoSettings, NetworkSettings, RidgeSettings, RobustSettings, TwoLevelSettings
from phasenet.tables.roles import surveyed
from phasenet.training.auto import fit_auto
from phasenet.training.caution import fit_caution
from phasenet.training.job import Fit, Job
from phasenet.training.network import fit_network
from phasenet.training.ridge import fit_ridge
from phasenet.training.robust import fit_robust

__all__ = ["fit"]

Fitter = Callable[[BagModel, Job], Fit]


def _held_out(fitter: Fitter) -> Fitter:
    """Give a fitter an encoding that is learned from the training bags, and calibrate on bags that it never sees."""

    def run(model: BagModel, job: Job) -> Fit:
        model.fit_encoding(job.parts.train)
        fitted = fitter(model, job)
        fit_caution(model, job.parts.fitting, job.seed, job.parts.calibration)
        return fitted

    return run


_FITTERS: dict[type[Settings], Fitter] = {
    AutoSettings: fit_auto,
    RobustSettings: _held_out(fit_robust),
    NetworkSettings: _held_out(fit_network),
    RidgeSettings: _held_out(fit_ridge),
    TwoLevelSettings: _held_out(fit_ridge),
}


def fit(settings: Settings, job: Job) -> Fit:
    """Fit a model, with its intervals, to a job's bags."""
    train = job.parts.train
    if len(train) < 2:
        raise InputError(f"too few bags: the split leaves {len(train)} to train on, and at least 2 are needed")
    if train.dataset.schema.gaps and not isinstance(settings, RobustSettings):
        why = f"{settings.name} takes no gaps: fill it in, use the model auto, or set dataset.drop_missing=true"
        surveyed(replace(train.dataset, schema=replace(train.dataset.schema, gaps={})), why)
    return _FITTERS[type(settings)](BagModel(settings, train.dataset.schema).to(job.options.device).eval(), job)
