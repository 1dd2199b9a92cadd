"""How unlike the training bags a bag is."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from phasenet.models.profile import KINDS
from phasenet.ops.tensors import interpolated
from phasenet.schema import Schema

__all__ = ["FLAG", "KNOTS", "Novelty", "Signs"]

FLAG = 0.01  # the novelty below which a bag is flagged
MOST_COMPONENTS = 32
KNOTS = 24
SHAPELY = 30  # the points at which a bag's skew and tails count half


class Signs(NamedTuple):
    """One number for each way in which a bag can stand out. Every field has a row for each bag.

    Attributes:
        facts: Those of its profile, standardised.
        residuals: What is left of each fact, given the others.
        labels: A linear guess at its encoded labels, which knows nothing of its size.
        distance: The Mahalanobis distance of its facts.
        noise: A linear guess at the logarithm of its noise level.
        deficit: The logarithm of the size that its facts suggest, over the one that it has.
        smallness: Minus the logarithm of its size.
    """

    facts: Tensor
    residuals: Tensor
    labels: Tensor
    distance: Tensor
    noise: Tensor
    deficit: Tensor
    smallness: Tensor


class Novelty(nn.Module):
    """Holds each sign against the tail of its values in training, and ranks the most surprising among training bags'.

    Attributes:
        components: The facts' principal components, each scaled by the root of the share that it explains.
        guesses: From the facts to the labels, the log noise level and the log size. The intercepts are the last row.
        largest: The log size beyond which more points change nothing; infinite if size goes with the label.
        edges: Where each sign's lower and upper tails begin.
        slopes: How fast the logarithm of its density falls in each.
        shares: The logarithm of each sign's share of the false alarms.
        scores: Some values of the greatest surprise, in rising order.
        log_p: The logarithm of the share of training bags beyond each.
        alarm: The score at which a bag is flagged.
        strays: The share of training bags that are out of the range of the others.
        groups: The number of independent groups of training bags.
        usual: The mean and the standard deviation of each sign in training.
    """

    centre: Tensor
    gain: Tensor
    components: Tensor
    guesses: Tensor
    largest: Tensor
    edges: Tensor
    slopes: Tensor
    shares: Tensor
    scores: Tensor
    log_p: Tensor
    alarm: Tensor
    strays: Tensor
    groups: Tensor
    usual: Tensor
    shapes: Tensor
    telling: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        facts, outputs = len(KINDS) * schema.width + schema.num_covariates, schema.num_outputs
        self.widths = [facts, facts, outputs, 1, 1, 1, 1]
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(["centre", "gain"], (facts,)),
            "components": (facts, min(facts, MOST_COMPONENTS)),
            "guesses": (facts + 1, outputs + 2),
            **dict.fromkeys(["edges", "slopes", "usual"], (2, sum(self.widths))),
            "shares": (sum(self.widths),),
            **dict.fromkeys(["scores", "log_p"], (KNOTS,)),
            **dict.fromkeys(["largest", "alarm", "strays", "groups"], ()),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        kinds, columns = torch.arange(facts) // schema.width, torch.arange(facts) % schema.width
        self.register_buffer("shapes", (kinds // 2 == 1).float(), persistent=False)
        # A category's share says all that there is to say of it.
        telling = (kinds == 0) | (kinds >= len(KINDS)) | (columns < len(schema.measured))
        self.register_buffer("telling", telling, persistent=False)

    def standardised(self, facts: Tensor, sizes: Tensor) -> Tensor:
        """Return the facts in units of their spread, with the wild ones pulled in and few points' shapes faded."""
        fading = (1 + self.shapes * (SHAPELY / sizes[:, None])).rsqrt()
        return 3 * ((facts - self.centre) * self.gain / 3).asinh() * fading

    def forward(self, facts: Tensor, sizes: Tensor) -> Tensor:
        """Return the bags' :class:`Signs`, side by side."""
        facts, logs = self.standardised(facts, sizes), sizes.log()[:, None]
        residuals = facts - facts @ self.components @ self.components.T
        guesses = torch.addmm(self.guesses[-1], facts, self.guesses[:-1])
        distance = (facts * residuals).sum(1, keepdim=True).clamp(min=0).sqrt()
        deficit = guesses[:, -1:] - logs.minimum(self.largest)
        return torch.cat([facts, residuals, guesses[:, :-2], distance, guesses[:, -2:-1], deficit, -logs], 1)

    def named(self, values: Tensor) -> Signs:
        """Take apart anything that has a last axis for the signs."""
        return Signs(*values.split(self.widths, -1))

    def surprises(self, signs: Tensor) -> Tensor:
        """Return about minus the logarithm of each sign's p-value, over its share of the false alarms."""
        return ((self.edges[0] - signs) * self.slopes[0]).maximum(
            (signs - self.edges[1]) * self.slopes[1]
        ) + self.shares

    def p_values(self, scores: Tensor) -> Tensor:
        """Return the share of training bags whose greatest surprise is above each score."""
        return interpolated(scores, self.scores, self.log_p).exp()
