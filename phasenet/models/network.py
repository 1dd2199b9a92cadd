"""The paper's phase and Fourier networks (Algorithm D.1)."""

from typing import Any

import torch
from torch import Tensor, nn

from phasenet.models.core import Network, Summary
from phasenet.models.settings import NetworkSettings
from phasenet.nn.frequencies import median_bandwidth
from phasenet.nn.layers import FourierLayer, PhaseLayer
from phasenet.ops.bags import Bags
from phasenet.schema import Schema

__all__ = ["PaperNetwork"]


class PaperNetwork(Network):
    """Phase or Fourier features → batch norm → a linear map."""

    def __init__(self, settings: NetworkSettings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.noise = settings, settings.noise
        self.criterion = nn.functional.cross_entropy if schema.classes else nn.functional.mse_loss
        layer = PhaseLayer if settings.name == "phase_net" else FourierLayer
        self.layer = layer(schema.width, settings.num_frequencies, learnable=settings.learn_frequencies)
        # The linear map makes a learned scale and shift redundant, and they would dodge its penalty.
        self.norm = nn.BatchNorm1d(self.layer.out_features + schema.num_covariates, affine=False)
        self.linear = nn.Linear(self.norm.num_features, schema.num_outputs)

    @torch.no_grad()
    def initialise(self, bags: Bags, generator: torch.Generator) -> None:
        self.layer.reset_parameters(self.settings.bandwidth * median_bandwidth(bags.points), generator)
        # Batch norm starts from variance 1, thousands of times too large, and would take 100 steps to forget it.
        self.norm.running_var, self.norm.running_mean = torch.var_mean(
            self._features(self.summarise(bags)), 0, correction=0
        )
        self.linear.weight.zero_()
        self.linear.bias.zero_()

    def parameter_groups(self) -> list[dict[str, Any]]:
        rate = self.settings.learning_rate
        return [  # weight decay λ is the gradient of a penalty λ/2 on the sum of squares
            {"params": [self.layer.frequencies], "lr": 5 * rate, "weight_decay": 2 * self.settings.frequency_penalty},
            {"params": [self.linear.weight], "lr": rate, "weight_decay": 2 * self.settings.weight_penalty},
            {"params": [self.linear.bias], "lr": rate},
        ]

    def head(self, summary: Summary) -> Tensor:
        return self.linear(self.norm(self._features(summary)))

    def _features(self, summary: Summary) -> Tensor:
        return summary.beside(self.layer.features(summary.cf))

    def loss(self, summary: Summary, targets: Tensor, clean: Tensor) -> Tensor:
        return self.criterion(self.head(summary), targets)
