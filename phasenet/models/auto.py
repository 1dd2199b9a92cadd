"""``auto``, the default model: a stack for clean bags, a stack for noisy ones, and a network."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from phasenet.models.core import Summary
from phasenet.models.perceptrons import NoiseTrained
from phasenet.models.settings import AutoSettings
from phasenet.models.stack import Features, Stack
from phasenet.models.views import Views
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import exporting
from phasenet.schema import Schema

__all__ = ["LEAST_LEVEL", "WORSENING", "AutoModel"]

VIEWS = ["coarse", "fine", "ranked", "marginals", "tails", "columns"]  # that the part on several views reads
CLUES = 7  # that an error scale is predicted from
WORSENING = slice(1, 5)  # those that rise as a bag gets noisier, smaller or less precise
LEAST_LEVEL = 0.05  # added to a noise level before its logarithm is taken


class AutoModel(NoiseTrained):
    """Three opinions, mixed by how likely the bag is to be clean. Until the stacks are fitted it is just the network.

    The noisy stack has one more output: the logarithm of the bag's noise level.

    Attributes:
        gate: The slope and intercept that turn that into the logit of the bag being clean.
        leaning: Is added to that logit when the opinions are mixed, so that doubt costs clean bags little.
        shares: For a clean bag and for a noisy one, the weights of the clean stack, the noisy stack and the network.
        error_weights: From :meth:`clues` to the logarithm of each target's error scale.
    """

    fewest_batches = 4
    gate: Tensor
    leaning: Tensor
    shares: Tensor
    error_weights: Tensor

    def __init__(self, settings: AutoSettings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.views, views = Views(schema.width, settings.ridge_frequencies), VIEWS + ["size"] * settings.use_size
        self.clean, self.noisy = (Stack(views, schema.num_outputs + more, self.given > 0) for more in (0, 1))
        self.qualities = slice(self.given - len(schema.errors), self.given)
        self.register_buffer("gate", torch.tensor([0.0, 100.0]))
        self.register_buffer("leaning", torch.zeros(()))
        self.register_buffer("shares", torch.tensor([[0.0, 0.0, 1.0]] * 2))
        self.register_buffer("error_weights", torch.zeros(schema.num_outputs, CLUES))

    def summarise(self, bags: Bags) -> Summary:
        if not self.clean.used:
            return super().summarise(bags)
        summary = self.views(bags, {view for part in self.clean.used + self.noisy.used for view in part.views})
        heeded = exporting() or self.shares[:, 2].any()
        return replace(summary, cf=self.layer.characteristic(bags)) if heeded else summary

    def features(self, summary: Summary) -> Features:
        """Return what the stacks and the error scales read."""
        found, (given, gaps) = self.views.features(summary), summary.covariates.tensor_split([self.given], 1)
        if "columns" in found and gaps.shape[1]:
            found["columns"] = torch.cat([found["columns"], gaps], 1)
        quality = summary.covariates[:, self.qualities].sum(1) - gaps.sum(1) / max(1, gaps.shape[1]) ** 0.5
        evidence = torch.stack([summary.sizes.float(), quality], 1)
        return found | {"covariates": given, "size": self.size_feature(summary.sizes), "evidence": evidence}

    def learned(self, summary: Summary) -> Tensor:
        """Return the network's opinion."""
        return self.opinions(summary)[0].mean(0)

    def head(self, summary: Summary) -> Tensor:
        if not self.clean.used:
            return self.learned(summary)
        clean = self.clean(features := self.features(summary))
        noisy = self.noisy(features) if self.noise else torch.nn.functional.pad(clean, (0, 1))
        learned, levels = self.learned(summary) if summary.cf.shape[1] else clean, noisy[:, -1]
        outputs = self.mix(clean, noisy[:, :-1], learned, levels)
        return torch.cat([outputs, self.error_scales(outputs, levels, features["evidence"])], 1)

    def cleanness(self, levels: Tensor, leaning: Tensor | float = 0.0) -> Tensor:
        """Return the probability that each bag is clean, on a new last axis, given its estimated log noise level."""
        return (self.gate[0] * levels + self.gate[1] + leaning).sigmoid()[..., None]

    def mix(self, clean: Tensor, noisy: Tensor, learned: Tensor, levels: Tensor) -> Tensor:
        """Return the prediction, given the three opinions."""
        weights = self.shares[1].lerp(self.shares[0], self.cleanness(levels, self.leaning))
        return (torch.stack([clean, noisy, learned], -1) * weights[..., None, :]).sum(-1)

    def clues(self, outputs: Tensor, levels: Tensor, evidence: Tensor) -> Tensor:
        """Return, on a new last axis, facts that go with each error's size, given the bags' sizes and qualities."""
        values, noisiness = outputs.clamp(-3, 3), 1 - self.cleanness(levels)
        noise = noisiness, noisiness * (levels[..., None] - math.log(LEAST_LEVEL)).relu()
        facts = (
            torch.ones_like(values),
            *noise,
            -self.size_feature(evidence[:, 0]),
            -evidence[:, 1:],
            values,
            values.abs(),
        )
        return torch.stack(torch.broadcast_tensors(*facts), -1)

    def error_scales(self, outputs: Tensor, levels: Tensor, evidence: Tensor) -> Tensor:
        """Return what each prediction's error is proportional to."""
        return (self.clues(outputs, levels, evidence) * self.error_weights).sum(-1).exp()
