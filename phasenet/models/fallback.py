"""Falling back on the training labels, and widening the intervals, as a bag's evidence fades."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from phasenet.models.novelty import Signs
from phasenet.ops.tensors import interpolated

__all__ = ["RUNGS", "Fallback", "Ladder", "Rung"]

RUNGS = 8
WIDENING = 0.3  # an error scale grows as the p-value to minus this power
HALF_TRUST = 10.0  # the strangeness at which an answer is halfway to the prior


class Rung(NamedTuple):
    """How a model fares on worse copies of its training bags.

    Attributes:
        keep: The best estimate of its answer for the whole bag is this times its answer for the copy,
        borrow: plus this times the linear guess, both about the prior,
        shift: plus this.
        drift: That estimate's mean squared error.
        usual: The novelty score beyond which such a copy is strange, and the scale of the scores beyond it.
    """

    keep: Tensor
    borrow: Tensor
    shift: Tensor
    drift: Tensor
    usual: Tensor


class Ladder(nn.Module):
    """Gives a :class:`Rung` for any value of a sign."""

    knots: Tensor
    table: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.register_buffer("knots", torch.zeros(RUNGS))
        self.register_buffer("table", torch.zeros(RUNGS, 4 * outputs + 2))

    def forward(self, sign: Tensor) -> Rung:
        return Rung(*interpolated(sign[:, 0], self.knots, self.table).split([self.outputs] * 4 + [2], 1))


class Fallback(nn.Module):
    """Corrects answers, which are standardised labels or probabilities, for small, noisy and strange bags.

    Attributes:
        prior: The answer without any evidence.
        limits: The least and the greatest answer.
        typical: The mean variance of an ordinary bag's error.
        usual: As in a :class:`Rung`, for ordinary bags.
        ramps: The smallness, deficit, noise and score at which each starts to count, over where it counts in full.
    """

    prior: Tensor
    limits: Tensor
    typical: Tensor
    usual: Tensor
    ramps: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.thinned, self.noisy = Ladder(outputs), Ladder(outputs)
        shapes = {"prior": [outputs], "limits": [2, outputs], "typical": [outputs], "usual": [2], "ramps": [2, 4]}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def doubts(self, signs: Signs, surprises: Signs) -> tuple[Tensor, Tensor]:
        """Return how much each bag looks like a sample of a larger one, and how noisy, from 0 to 2.

        Fewer points than its facts suggest make it a sample only if those facts are ordinary, as noise changes them.
        """
        oddness = torch.cat([surprises.residuals, surprises.distance, surprises.noise], 1).amax(1, keepdim=True)
        found = torch.cat([signs.smallness, signs.deficit, signs.noise, oddness], 1)
        small, short, noisy, odd = ((found - self.ramps[0]) / self.ramps.diff(dim=0)).clamp(0, 1).split(1, 1)
        return 2 * small.maximum(short * (1 - odd)), 2 * noisy * (1 - small)

    def forward(
        self, answers: Tensor, variances: Tensor, signs: Signs, surprises: Signs, scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the answers, and the variances of their errors, which are never less than before."""
        guesses, usual = signs.labels.clamp(*self.limits), self.usual
        rungs = self.thinned(signs.smallness), self.noisy(signs.noise)
        for doubt, rung in zip(self.doubts(signs, surprises), rungs, strict=True):
            # An ordinary bag can raise some doubt. So the interval reaches for the other answer before that is taken.
            heeded, taken = doubt.clamp(max=1), (doubt - 1).relu()
            move = (rung.keep - 1) * (answers - self.prior) + rung.borrow * (guesses - self.prior) + rung.shift
            variances = variances + heeded * (
                (self.typical + rung.drift - variances).relu() + (1 - taken) * move**2 / 3
            )
            answers, usual = (answers + taken * move).clamp(*self.limits), usual.maximum(usual.lerp(rung.usual, heeded))
        strangeness = ((scores[:, None] - usual[:, :1]) / usual[:, 1:]).clamp(0, 100)
        move = (self.prior - answers) * (1 - 1 / (1 + (strangeness / HALF_TRUST) ** 6))
        added = variances.maximum(self.typical) * (2 * WIDENING * strangeness).expm1()
        return answers + move, variances + added.clamp(max=1) + move.square()
