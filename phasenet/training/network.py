"""Fitting a network."""

from typing import cast

import numpy as np
import torch

from phasenet.models import BagModel
from phasenet.models.core import Network
from phasenet.nn.noise import training_levels, with_training_noise
from phasenet.training.job import Fit, Job

__all__ = ["fit_network"]


def fit_network(model: BagModel, job: Job) -> Fit:
    """Train the core by gradient descent, and keep the epoch that does best on the validation bags."""
    from phasenet.training.trainer import train  # Lightning is slow to import

    core, rng = cast(Network, model.core), np.random.default_rng(job.seed)
    sample = model.encoder(job.parts.train.sample_bags())
    if core.noise:
        sample = with_training_noise(sample, training_levels(core.noise, (len(sample),), rng), model.encoder.noisy, rng)
    core.initialise(sample, torch.Generator().manual_seed(job.seed))
    return Fit(model, train(model, job), model.prediction(job.parts.validation), job.parts.validation)
