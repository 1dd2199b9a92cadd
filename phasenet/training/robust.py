"""What ``robust`` learns from the validation bags once its network and its ridge model are fitted."""

import numpy as np
import torch
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.robust import RobustNetwork
from phasenet.noise import with_training_noise
from phasenet.training.scoring import outputs_for

__all__ = ["share_with_ridge", "widen_for_noise"]

PRIOR_BAGS = 10  # the weight, in validation bags, of a prior belief that the ridge model deserves half the say
MOST_BAGS = 2000


def share_with_ridge(model: BagModel, core: RobustNetwork, validation: Subset) -> float:
    """Set how far a clean bag's prediction moves towards the ridge model's, to the nearest tenth."""
    bags, ends = validation[:MOST_BAGS], []
    for end in (0, 1):
        core.ridge_share.fill_(end)
        ends.append(outputs_for(model, bags)[:, : model.schema.num_outputs])
    criterion = torch.nn.functional.cross_entropy if model.schema.classes else torch.nn.functional.mse_loss
    targets = model.encode(bags.targets)
    best = min(
        (step / 20 for step in range(21)), key=lambda share: criterion(ends[0].lerp(ends[1], share), targets).item()
    )
    share = round((len(bags) * best + PRIOR_BAGS / 2) / (len(bags) + PRIOR_BAGS), 1)
    core.ridge_share.fill_(share)
    return share


def widen_for_noise(model: BagModel, core: RobustNetwork, validation: Subset, seed: int) -> None:
    """Make the error scale as generous for noisy bags as for clean ones.

    It was learned from the network's own errors, and the ridge model lowers only those of clean bags.
    """
    if not core.noise or model.schema.classes:
        return
    bags = validation[:MOST_BAGS]
    targets = torch.from_numpy(bags.targets).to(model.device)

    def typical_score(outputs: Tensor) -> float:
        return ((model.decode(outputs) - targets).abs() / model.error_scales(outputs)).mean().item()

    rng = np.random.default_rng(seed)
    noisy = model.run(
        with_training_noise(model.scaler(block), np.full(len(block), core.noise / 2), rng) for block in bags.blocks()
    )
    core.noisy_widening.fill_(min(2, max(0, typical_score(noisy) / typical_score(outputs_for(model, bags)) - 1)))
