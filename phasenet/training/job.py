"""What a fitter is given, and what it gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.datasets import Parts, Subset
from phasenet.evaluation.scores import error_ratio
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

    @property
    def chance(self) -> bool:
        """Whether that prediction is no better than the mean predictor's, within its 95% interval."""
        bags, mean = self.validation_bags, self.model.labels.mean.numpy(force=True)
        baseline = Prediction(self.model.schema, np.tile(mean, (len(bags), 1)))
        return error_ratio(self.validation, baseline, bags.targets, bags.groups)[1] >= 1
