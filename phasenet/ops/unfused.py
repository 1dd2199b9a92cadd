"""Both kinds of mean as a graph of ordinary operators, for any number and size of bags."""

import torch
from torch import Tensor

from phasenet.ops.bags import Bags

__all__ = ["unfused"]

TILE = 32  # points; a runtime's scatter is slow, so each bag is first summed in tiles


def _tiles(bags: Bags) -> tuple[Bags, Tensor, Tensor]:
    """Return bags whose points are tiles, each tile's rows, and those rows' shares of their bag. Padding has none."""
    count, numbers = bags.points.shape[0] // TILE + bags.sizes.shape[0], (bags.sizes + (TILE - 1)) // TILE
    firsts, starts = numbers.cumsum(0) - numbers, torch.arange(count, device=bags.device)[:, None] * TILE
    tiles = Bags(starts, torch.cat([firsts, starts[-1] // TILE + 1]))  # the last bag takes the spare ones
    rows = starts + tiles.per_point(bags.offsets[:-1] - TILE * firsts)[:, None] + torch.arange(TILE, device=bags.device)
    lasts = tiles.per_point(bags.offsets[1:])[:, None] - 1
    shares, rows = (rows <= lasts) / tiles.per_point(bags.totals.double())[:, None], rows.minimum(lasts).clamp(min=0)
    return tiles, rows, (shares if bags.weights is None else shares * bags.weights[rows]).to(bags.points.dtype)


def unfused(bags: Bags, frequencies: Tensor, tilted: bool) -> Tensor:
    """See :meth:`phasenet.ops.kernels.Backend.forward`. This holds the whole points × frequencies matrix."""
    tiles, rows, shares = _tiles(bags)
    angles = bags.points[rows] @ frequencies.T

    def mean(terms: Tensor) -> Tensor:
        return tiles.sums((shares[:, None] @ terms)[:, 0]).to(angles.dtype)

    if not tilted:
        return torch.stack([mean(angles.cos()), mean(angles.sin())], -1)
    angles = angles if bags.weights is None else angles + (shares > 0).to(angles.dtype).log()[..., None]
    peaks = tiles.highest(angles.amax(1))
    return torch.stack([peaks, mean((angles - tiles.per_point(peaks)[:, None]).exp())], -1)
