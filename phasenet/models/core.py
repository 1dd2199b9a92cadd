"""What every model has inside its scaling."""

from typing import Any

import torch
from torch import Tensor, nn

from phasenet.bags import Bags
from phasenet.layers import FourierLayer

__all__ = ["Core", "Network"]


class Core(nn.Module):
    """Maps standardised bags, through their characteristic functions, to standardised targets or to logits.

    A core that knows how unsure it is gives twice as many columns: the outputs, then a scale for each one's error.
    """

    layer: FourierLayer

    def characteristic(self, bags: Bags) -> Tensor:
        """Return all that the core reads from the points: φ of shape ``(B, m, 2)``."""
        return self.layer.characteristic(bags)

    def head(self, cf: Tensor, sizes: Tensor) -> Tensor:
        """Return the outputs, given :meth:`characteristic` and the bags' sizes."""
        raise NotImplementedError

    def forward(self, bags: Bags) -> Tensor:
        return self.head(self.characteristic(bags), bags.sizes)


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

    def loss(self, cf: Tensor, sizes: Tensor, targets: Tensor, clean: Tensor) -> Tensor:
        """Return a batch's loss. ``clean`` is 1 for the bags that got no noise."""
        raise NotImplementedError
