"""Fitting any model. The commands and the estimators both come through here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phasenet.datasets import Subset
from phasenet.errors import InputError
from phasenet.models import BagModel, Settings
from phasenet.training.options import TrainerOptions, choose_device
from phasenet.training.scoring import predict_subset, regression_metrics

__all__ = ["Fit", "fit"]


@dataclass(frozen=True)
class Fit:
    """A fitted model, its scores on the validation bags, and what the fitting chose."""

    model: BagModel
    validation: dict[str, Any]
    chosen: dict[str, Any]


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
    model.initialise(train.sample_points(), train.targets, seed)
    from phasenet.training.network import fit_network

    chosen = fit_network(model, train, validation, options, seed, folder)
    scores = regression_metrics(predict_subset(model, validation), validation.targets, model.schema.targets)
    return Fit(model.eval(), scores, chosen)
