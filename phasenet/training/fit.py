"""Fitting any model. The commands and the estimators both come through here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from phasenet.datasets import Parts
from phasenet.devices import choose_device
from phasenet.errors import InputError
from phasenet.models import BagModel, Settings
from phasenet.models.ridge import RidgeModel
from phasenet.models.robust import RobustNetwork
from phasenet.tensors import Floats
from phasenet.training.options import TrainerOptions
from phasenet.training.ridge import RidgeSearch
from phasenet.training.robust import share_with_ridge, widen_for_noise
from phasenet.training.scoring import outputs_for, predict_subset

__all__ = ["Fit", "fit"]


@dataclass(frozen=True)
class Fit:
    """A fitted model, what the fitting chose, and its predictions for the validation bags before any refit on them."""

    model: BagModel
    chosen: dict[str, Any]
    validation_predictions: Floats


def fit(
    settings: Settings,
    parts: Parts,
    options: TrainerOptions,
    seed: int,
    folder: Path | None = None,
    resume: bool = False,
) -> Fit:
    """Fit a model, choosing among its candidates on the validation bags. Files are written only to a given folder."""
    train = parts.train
    if len(train) < 2:
        raise InputError(f"too few bags: the split leaves {len(train)} to train on, and at least 2 are needed")
    model = BagModel(settings, train.dataset.schema).to(choose_device(options.accelerator))
    model.fit_scaling(train.sample_points(), train.sample_bags(), train.targets)
    core, search = model.core, None
    if isinstance(core, RidgeModel):
        search = RidgeSearch(model, core, parts, seed)
        chosen = search.chosen
    else:
        from phasenet.training.network import fit_network

        chosen = fit_network(model, parts, options, seed, folder, resume)
    model.eval()
    if isinstance(core, RobustNetwork):
        search = RidgeSearch(model, core.ridge, parts, seed)
        chosen["ridge_share"] = share_with_ridge(model, core, parts.validation)
        widen_for_noise(model, core, parts.validation, seed)

    fitted = Fit(model, chosen, predict_subset(model, parts.validation))
    if search is not None:
        search.refit()
    if parts.calibration is not None:
        outputs, targets = outputs_for(model, parts.calibration), torch.from_numpy(parts.calibration.targets)
        model.calibration.fit((model.decode(outputs) - targets.to(model.device)).abs() / model.error_scales(outputs))
    return fitted
