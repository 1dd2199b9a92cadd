"""The fixed ways in which ``auto``'s ridge models look at a bag. Each is a set of means over its points."""

import math

import torch
from torch import Tensor, nn

from phasenet.models.core import Summary
from phasenet.nn.ranks import NormalScores
from phasenet.ops.bags import Bags
from phasenet.ops.means import ecf, ecgf

__all__ = ["Views"]

BOUND = 10.0  # standard deviations, which a wild value is pulled within
LEAST_SPREAD = 0.05
# The lengths of the random frequencies and directions, and of those that are aimed.
SCALES, OUTWARD_SCALE = {"coarse": 0.25, "fine": 1.5, "sharp": 4.0, "ranked": 1.5, "tails": 4.0}, 3.0
MARGINAL_FREQUENCIES = 0.5, 1.0, 2.0, 3.5
COLUMN_DIRECTIONS = 0.25, 2.0, 8.0


def _each_column(bags: Bags) -> Bags:
    """Make each column of each bag a bag of its own, so that looking along the axes costs d, not d²."""
    count, d = bags.points.shape
    starts = bags.offsets[:-1] + count * torch.arange(d, device=bags.device)[:, None]
    offsets, weights = torch.cat([starts.flatten(), bags.offsets[-1:] * d]), bags.weights
    return Bags(bags.points.T.reshape(-1, 1), offsets, weights=None if weights is None else weights.repeat(d))


def _by_bag(pairs: Tensor, columns: int) -> Tensor:
    return pairs.unflatten(0, (columns, -1)).transpose(0, 1).flatten(1, 2)


def _both_ways(bags: Bags, directions: Tensor) -> Tensor:
    return ecgf(bags, torch.stack([directions, -directions], 1).flatten(0, 1)).unflatten(1, (-1, 2))


def _outward(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return directions of about unit spread that single out some of the most unusual points.

    A rare kind of point may be ordinary in every column, and then few random directions have it at their end.
    """
    centred = (points - points.mean(0)).double()
    covariance = centred.T @ centred / len(points) + 0.05 * torch.eye(points.shape[1], device=points.device)
    directions = torch.linalg.solve(covariance, centred.T).T
    distances, unusual = (directions * centred).sum(1).topk(min(len(points), max(count, len(points) // 30)))
    chosen = torch.randperm(len(unusual), generator=generator)[:count].to(points.device)
    return directions[unusual[chosen]] / distances[chosen, None].clamp(min=1).sqrt()


class Views(nn.Module):
    """Summarises standardised bags in these views.

    | View | Function | Of | Sees |
    |---|---|---|---|
    | ``coarse``, ``fine``, ``sharp`` | φ | the points | the bulk, at three bandwidths |
    | ``ranked`` | φ | their normal scores | the bulk of skewed columns |
    | ``marginals`` | φ | each column's normal scores | each column's shape |
    | ``tails`` | K | the normal scores | their ends, in random directions |
    | ``outliers`` | K | the normal scores | rare kinds of point |
    | ``columns`` | K | each column | its mean, spread and ends |
    """

    def __init__(self, num_features: int, count: int) -> None:
        super().__init__()
        self.scores = NormalScores(num_features)
        count = min(count, 64 * num_features)  # few features need few directions
        counts = {
            "coarse": -(-count // 4),
            "fine": count,
            "sharp": min(count, 256),
            "ranked": count,
            "tails": -(-count // 2),
            "outliers": -(-count // 8),
        }
        for name, own in counts.items():
            self.register_buffer(name, torch.zeros(own, num_features))
        self.register_buffer("marginals", torch.tensor(MARGINAL_FREQUENCIES)[:, None])
        self.register_buffer("columns", torch.tensor(COLUMN_DIRECTIONS)[:, None])

    def fit(self, points: Tensor, generator: torch.Generator) -> None:
        """Learn the normal scores from a sample of the points, and draw the frequencies and directions."""
        self.scores.fit(points)
        for name, scale in SCALES.items():
            vectors = self.get_buffer(name)
            vectors.copy_(torch.randn(vectors.shape, generator=generator) * scale / math.sqrt(points.shape[1]))
        aimed = _outward(self.scores(points), len(self.get_buffer("outliers")), generator)
        self.get_buffer("outliers")[: len(aimed)] = OUTWARD_SCALE * aimed

    def forward(self, bags: Bags, wanted: set[str] | None = None) -> Summary:
        """Return the means of the wanted views, or of all."""
        points = bags.points.clamp(-1e6, 1e6)
        plain = bags.with_points(points * (1 + (points / BOUND).square()).rsqrt())
        ranked = bags.with_points(self.scores(points))
        spectra = {
            "coarse": lambda: ecf(plain, self.get_buffer("coarse")),
            "fine": lambda: ecf(plain, self.get_buffer("fine")),
            "sharp": lambda: ecf(plain, self.get_buffer("sharp")),
            "ranked": lambda: ecf(ranked, self.get_buffer("ranked")),
            "marginals": lambda: _by_bag(ecf(_each_column(ranked), self.get_buffer("marginals")), points.shape[1]),
        }
        cumulants = {
            "tails": lambda: _both_ways(ranked, self.get_buffer("tails")),
            "outliers": lambda: _both_ways(ranked, self.get_buffer("outliers")),
            "columns": lambda: _by_bag(_both_ways(_each_column(plain), self.get_buffer("columns")), points.shape[1]),
        }
        found = (
            {name: take() for name, take in own.items() if wanted is None or name in wanted}
            for own in (spectra, cumulants)
        )
        return Summary.of(bags, points.new_zeros(bags.offsets.shape[0] - 1, 0, 2), *found)

    def features(self, summary: Summary) -> dict[str, Tensor]:
        """Return a row of features for each bag, in each view of a summary."""
        found = {name: pairs.flatten(1) for name, pairs in (summary.spectra | summary.cumulants).items()}
        if "columns" in found:  # K(±t) is about ±t · mean + t² · variance / 2 for the shortest t
            up, down = summary.cumulants["columns"][:, :: len(COLUMN_DIRECTIONS)].unbind(-1)
            variances = (up + down).clamp(min=0) / COLUMN_DIRECTIONS[0] ** 2
            found["columns"] = torch.cat([found["columns"], up - down, (variances + LEAST_SPREAD**2).log()], 1)
        return found
