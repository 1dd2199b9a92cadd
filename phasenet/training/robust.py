"""Fitting ``robust``: its network, its ridge model, and how the two go together."""

from typing import cast

import numpy as np
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.robust import RobustNetwork
from phasenet.nn.noise import with_training_noise
from phasenet.training.job import Fit, Job
from phasenet.training.network import fit_network
from phasenet.training.ridge import RidgeSearch

__all__ = ["fit_robust"]

PRIOR_BAGS = 10  # the weight, in validation bags, of a prior belief that the ridge model deserves half the say
MOST_BAGS = 2000


def fit_robust(model: BagModel, job: Job) -> Fit:
    """Fit both parts to the training bags, and join them on the validation bags."""
    core, validation = cast(RobustNetwork, model.core), job.parts.validation
    chosen, search = fit_network(model, job).chosen, RidgeSearch(model, core.ridge, job)
    search.choose()
    chosen["ridge_share"] = _share_with_ridge(model, core, validation)
    _widen_for_noise(model, core, validation, job.seed)
    fitted = Fit(model, chosen, model.prediction(validation), validation)
    search.refit()
    return fitted


def _share_with_ridge(model: BagModel, core: RobustNetwork, validation: Subset) -> float:
    """Set how far a clean bag's prediction moves towards the ridge model's, to the nearest tenth."""
    bags, ends = validation[:MOST_BAGS], []
    for end in (0, 1):
        core.ridge_share.fill_(end)
        ends.append(model.outputs(bags))
    targets = model.labels.encode(bags.targets).double()
    best = min(
        (step / 20 for step in range(21)),
        key=lambda share: model.labels.loss(ends[0].lerp(ends[1], share), targets).item(),
    )
    share = round((len(bags) * best + PRIOR_BAGS / 2) / (len(bags) + PRIOR_BAGS), 1)
    core.ridge_share.fill_(share)
    return share


def _widen_for_noise(model: BagModel, core: RobustNetwork, validation: Subset, seed: int) -> None:
    """Make the error scale as generous for noisy bags as for clean ones.

    It was learned from the network's own errors, and the ridge model lowers only those of clean bags.
    """
    if not core.noise or model.schema.classes:
        return
    bags = validation[:MOST_BAGS]
    targets = model.labels.encode(bags.targets)

    def typical_score(outputs: Tensor) -> float:
        return model.labels.misses(outputs, targets).mean().item()

    rng = np.random.default_rng(seed)
    noisy = model.run(
        with_training_noise(model.encoder(block), np.full(len(block), core.noise / 2), model.encoder.noisy, rng)
        for block in bags.blocks()
    )
    core.noisy_widening.fill_(min(2, max(0, typical_score(noisy) / typical_score(model.outputs(bags)) - 1)))
