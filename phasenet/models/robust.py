"""``robust``: a network that is trained for noisy bags, and a ridge model that helps it on clean ones."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from phasenet.models.core import Summary
from phasenet.models.perceptrons import NoiseTrained
from phasenet.models.ridge import RidgeModel
from phasenet.models.settings import RidgeSettings, RobustSettings, model_settings
from phasenet.ops.bags import Bags
from phasenet.ops.means import ecf
from phasenet.ops.tensors import exporting
from phasenet.schema import Schema

__all__ = ["RobustNetwork"]

REACH = 3.0  # how many error scales the ridge model may move a prediction


class RobustNetwork(NoiseTrained):
    """As far as a bag looks clean, the network's prediction moves towards the ridge model's.

    That is fitted to clean bags and is often the better on few of them, but breaks under noise.
    """

    fewest_batches = 16
    ridge_share: Tensor
    noisy_widening: Tensor

    def __init__(self, settings: RobustSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.ridge = RidgeModel(
            cast(RidgeSettings, model_settings("glrr", num_frequencies=settings.ridge_frequencies)), schema
        )
        self.register_buffer("ridge_share", torch.zeros(()))
        self.register_buffer("noisy_widening", torch.zeros(()))  # a share of the error scale, for a surely noisy bag

    def summarise(self, bags: Bags) -> Summary:
        if not (exporting() or self.ridge_share):
            return super().summarise(bags)
        return Summary.of(bags, ecf(bags, torch.cat([self.layer.frequencies, self.ridge.layer.frequencies])))

    def head(self, summary: Summary) -> Tensor:
        m, cf, sizes = self.layer.num_frequencies, summary.cf, summary.sizes
        members, log_scale, clean_logit = self.opinions(replace(summary, cf=cf[:, :m]))
        scale = (
            log_scale + (self.log_sizes[0] - sizes.log()).relu()[:, None] / 2
        ).exp()  # 1 / √n below the training sizes
        outputs, clean = members.mean(0), clean_logit.sigmoid()[:, None] if self.noise else 1
        if cf.shape[1] > m:
            pull = self.ridge.head(replace(summary, cf=cf[:, m:])).to(outputs) - outputs
            if not self.classifies:
                pull = pull.clamp(-REACH * scale, REACH * scale)
            outputs = outputs + self.ridge_share * clean * pull
        return torch.cat([outputs, scale * (1 + self.noisy_widening * (1 - clean))], 1)
