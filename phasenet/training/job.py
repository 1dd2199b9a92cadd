"""What a fitter is given, and what it gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phasenet.datasets import Parts, Subset
from phasenet.models import BagModel, Prediction
from phasenet.training.placement import TrainerOptions

__all__ = ["CHECKPOINT", "Fit", "Job"]

CHECKPOINT = "checkpoints/last.ckpt"  # in a run's folder


@dataclass(frozen=True)
class Job:
    """The bags and the means for one fit. Files are written only to a given folder, from which it can resume."""

    parts: Parts
    options: TrainerOptions
    seed: int
    folder: Path | None = None
    resume: bool = False


@dataclass(frozen=True)
class Fit:
    """A fitted model, what the fitting chose, and its prediction for validation bags, made without their labels."""

    model: BagModel
    chosen: dict[str, Any]
    validation: Prediction
    validation_bags: Subset
