"""Each point's influence on a prediction: the gradient for its weight."""

from collections.abc import Callable

import torch
from torch import Tensor

from phasenet.ops.bags import Bags

__all__ = ["influences"]


@torch.enable_grad()
def influences(predict: Callable[[Bags], Tensor], bags: Bags, classifies: bool) -> Tensor:
    """Return w ∂f / ∂w for each point and each column f of a ``(B, k)`` prediction, shape ``(N, k)``.

    Without a few of its points, a bag's prediction falls by about the sum of their influences.
    """
    factors = torch.ones(len(bags.points), device=bags.device, requires_grad=True)
    totals = predict(bags.reweighted(factors)).sum(0)  # no bag's prediction depends on another's points
    columns = [torch.autograd.grad(own, factors, retain_graph=True)[0] for own in totals[: len(totals) - classifies]]
    found = torch.stack(columns, 1)
    return torch.cat([found, -found.sum(1, keepdim=True)], 1) if classifies else found  # probabilities add up to 1
