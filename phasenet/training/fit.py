"""Fitting any model. The commands and the estimators both come through here."""

from collections.abc import Callable

from phasenet.errors import InputError
from phasenet.models import BagModel, Settings
from phasenet.models.settings import NetworkSettings, RidgeSettings, RobustSettings, TwoLevelSettings
from phasenet.training.job import Fit, Job
from phasenet.training.network import fit_network
from phasenet.training.ridge import fit_ridge
from phasenet.training.robust import fit_robust

__all__ = ["fit"]

# Each is given a model whose encoding is fitted.
_FITTERS: dict[type[Settings], Callable[[BagModel, Job], Fit]] = {
    RobustSettings: fit_robust,
    NetworkSettings: fit_network,
    RidgeSettings: fit_ridge,
    TwoLevelSettings: fit_ridge,
}


def fit(settings: Settings, job: Job) -> Fit:
    """Fit a model, choosing among its candidates on the validation bags, and calibrate its intervals."""
    train, calibration = job.parts.train, job.parts.calibration
    if len(train) < 2:
        raise InputError(f"too few bags: the split leaves {len(train)} to train on, and at least 2 are needed")
    model = BagModel(settings, train.dataset.schema).to(job.options.device).eval()
    model.fit_encoding(train)
    fitted = _FITTERS[type(settings)](model, job)
    if calibration is not None:
        model.calibration.fit(model.labels.misses(model.outputs(calibration), model.labels.encode(calibration.targets)))
    return fitted
