"""The paper's phase and Fourier networks (Algorithm D.1)."""

from typing import Any

import torch
from torch import Tensor, nn

from phasenet.bags import Bags
from phasenet.frequencies import median_bandwidth
from phasenet.layers import FourierLayer, PhaseLayer
from phasenet.models.settings import NetworkSettings

__all__ = ["PaperNetwork"]


class PaperNetwork(nn.Module):
    """Standardised bags → phase or Fourier features → batch norm → a linear map."""

    def __init__(self, settings: NetworkSettings, in_features: int, outputs: int) -> None:
        super().__init__()
        self.settings = settings
        layer = PhaseLayer if settings.name == "phase_net" else FourierLayer
        self.layer = layer(in_features, settings.num_frequencies, learnable=settings.learn_frequencies)
        # The linear map makes a learned scale and shift redundant, and they would dodge its penalty.
        self.norm = nn.BatchNorm1d(self.layer.out_features, affine=False)
        self.linear = nn.Linear(self.layer.out_features, outputs)

    @torch.no_grad()
    def initialise(self, bags: Bags, generator: torch.Generator) -> None:
        """Draw the frequencies by the median heuristic on some training bags, and start from the mean prediction."""
        self.layer.reset_parameters(self.settings.bandwidth * median_bandwidth(bags.points), generator)
        # Batch norm starts from variance 1, thousands of times too large, and would take 100 steps to forget it.
        self.norm.running_var, self.norm.running_mean = torch.var_mean(self.layer(bags), 0, correction=0)
        self.linear.weight.zero_()
        self.linear.bias.zero_()

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return Adam's groups. Its weight decay λ is the gradient of a penalty λ/2 on the sum of squares."""
        rate = self.settings.learning_rate
        return [
            {"params": [self.layer.frequencies], "lr": 5 * rate, "weight_decay": 2 * self.settings.frequency_penalty},
            {"params": [self.linear.weight], "lr": rate, "weight_decay": 2 * self.settings.weight_penalty},
            {"params": [self.linear.bias], "lr": rate},
        ]

    def forward(self, bags: Bags) -> Tensor:
        return self.linear(self.norm(self.layer(bags)))
