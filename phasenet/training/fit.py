"""Fitting any model. The commands and the estimators both come through here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phasenet.datasets import Subset
from phasenet.devices import choose_device
from phasenet.errors import InputError
from phasenet.models import BagModel, RidgeSettings, Settings
from phasenet.training.options import TrainerOptions
from phasenet.training.ridge import RidgeSearch
from phasenet.training.scoring import Floats, predict_subset

__all__ = ["Fit", "fit"]


@dataclass(frozen=True)
class Fit:
    """A fitted model, what the fitting chose, and its predictions for the validation bags before any refit on them."""

    model: BagModel
    chosen: dict[str, Any]
    validation_predictions: Floats


def fit(
    settings: Settings,
    train: Subset,
    validation: Subset,
    options: TrainerOptions,
    seed: int,
    folder: Path | None = None,
) -> Fit:
    """Fit a model, choosing among its candidates on the validation bags. Files are written only to a given folder."""
    if len(train) < 2:
        raise InputError(f"too few bags: the split leaves {len(train)} to train on, and at least 2 are needed")
    model = BagModel(settings, train.dataset.schema).to(choose_device(options.accelerator))
    model.fit_scaling(train.sample_points(), train.sample_bags(), train.targets)
    if isinstance(settings, RidgeSettings):
        search = RidgeSearch(model, train, validation, seed)
        fitted = Fit(model.eval(), search.chosen, predict_subset(model, validation))
        search.refit()
        return fitted
    from phasenet.training.network import fit_network

    chosen = fit_network(model, train, validation, options, seed, folder)
    return Fit(model.eval(), chosen, predict_subset(model, validation))
