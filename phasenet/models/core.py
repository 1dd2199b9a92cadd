"""What every model has behind its encoder."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from phasenet.nn.layers import FourierLayer
from phasenet.ops.bags import Bags

__all__ = ["Core", "Network", "Summary"]


@dataclass(frozen=True)
class Summary:
    """All that a head sees of the bags.

    Attributes:
        cf: φ at the frequencies of the core's own layer, shape ``(B, m, 2)``.
        sizes: Each bag's total weight, or its number of points.
        covariates: Shape ``(B, c)``, where c may be 0.
        spectra: Further values of φ, by name.
        cumulants: Likewise of K, as pairs for opposite directions.
    """

    cf: Tensor
    sizes: Tensor
    covariates: Tensor
    spectra: dict[str, Tensor] = field(default_factory=dict)
    cumulants: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, bags: Bags, cf: Tensor, *views: dict[str, Tensor]) -> "Summary":
        """Join some means over encoded bags to the facts about each as a whole."""
        sizes = bags.sizes if bags.weights is None else bags.totals.float().clamp(1e-30, 1e30)
        return cls(cf, sizes, cf.new_zeros(cf.shape[0], 0) if bags.covariates is None else bags.covariates, *views)

    def beside(self, features: Tensor) -> Tensor:
        """Return ``(B, p)`` features, followed by any covariates."""
        return torch.cat([features, self.covariates], 1) if self.covariates.shape[1] else features


class Core(nn.Module):
    """Maps standardised bags, through their summaries, to standardised targets or to logits.

    A core that knows how unsure it is gives twice as many columns: the outputs, then a scale for each one's error.
    """

    layer: FourierLayer

    def summarise(self, bags: Bags) -> Summary:
        """Take the means over each bag's points."""
        return Summary.of(bags, self.layer.characteristic(bags))

    def head(self, summary: Summary) -> Tensor:
        """Return the outputs."""
        raise NotImplementedError

    def forward(self, bags: Bags) -> Tensor:
        return self.head(self.summarise(bags))


class Network(Core):
    """A core that is trained by gradient descent on ``layer``'s characteristic functions.

    Attributes:
        noise: The level of the noise that its training bags get.
        fewest_batches: Batches shrink until an epoch has this many.
    """

    settings: Any
    noise = 0.0
    fewest_batches = 1

    def initialise(self, bags: Bags, generator: torch.Generator) -> None:
        """Draw the first weights, given some training bags, noisy as in training."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return Adam's groups. The last one has the settings' learning rate."""
        raise NotImplementedError

    def loss(self, summary: Summary, targets: Tensor, clean: Tensor) -> Tensor:
        """Return a batch's loss. ``clean`` is 1 for the bags that got no noise."""
        raise NotImplementedError
