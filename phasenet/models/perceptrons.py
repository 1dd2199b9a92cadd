"""The network that ``robust`` and ``auto`` train with noise."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phasenet.models.core import Core, Network, Summary
from phasenet.models.settings import RobustSettings
from phasenet.nn.frequencies import multiscale_frequencies
from phasenet.nn.layers import FourierLayer
from phasenet.ops.bags import Bags
from phasenet.schema import Schema

__all__ = ["NoiseTrained"]

PHASE_FLOOR = 0.03  # added to |φ|², so that a phase fades where it would be sampling noise
INPUT_GAIN = 0.3  # the features are many and much alike
COVARIATE_GAIN = 2.0
CORNER = 0.1  # errors beyond this share of the targets' spread count linearly
WATCHER_WEIGHT = 0.05


class _Perceptrons(nn.Module):
    """Several perceptrons with two hidden layers and a linear shortcut, on one input, computed together."""

    def __init__(self, count: int, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.zeros(inputs, count * (width + outputs)))  # the shortcuts are its last columns
        self.second = nn.Parameter(torch.zeros(count, width, width))
        self.last = nn.Parameter(torch.zeros(count, width, outputs))
        self.first_bias = nn.Parameter(torch.zeros(count * (width + outputs)))
        self.second_bias = nn.Parameter(torch.zeros(count, 1, width))
        self.by_size = nn.Parameter(torch.zeros(count * (width + outputs)))

    def reset_parameters(self, generator: torch.Generator) -> None:
        count, width, _ = self.last.shape
        for weights in (self.first.view(len(self.first), count, -1)[..., :width].transpose(0, 1), self.second):
            weights.copy_(torch.randn(weights.shape, generator=generator) / math.sqrt(1.5 * weights.shape[1]))

    def forward(self, features: Tensor, sizes: Tensor) -> Tensor:
        """Return ``(count, B, outputs)``, given features and what each perceptron sees of the bags' sizes."""
        count, width, outputs = self.last.shape
        first = torch.addmm(self.first_bias, features, self.first).unflatten(1, (count, -1))
        hidden, shortcut = (
            first.addcmul(sizes[..., None], self.by_size.view(count, -1)).transpose(0, 1).split([width, outputs], 2)
        )
        hidden = functional.silu(torch.baddbmm(self.second_bias, functional.silu(hidden), self.second))
        return torch.baddbmm(shortcut, hidden, self.last, beta=0.2)


class NoiseTrained(Network):
    """An ensemble of small perceptrons on each learned frequency's phase, amplitude and value.

    One more perceptron watches the others. It learns the scale of their error, and how likely a bag is to be free of
    added noise.
    """

    feature_mean: Tensor
    feature_gain: Tensor
    log_sizes: Tensor
    sees_size: Tensor

    def __init__(self, settings: RobustSettings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.noise, self.classifies = settings, settings.noise, bool(schema.classes)
        m, inputs = settings.num_frequencies, 5 * settings.num_frequencies + schema.num_covariates
        self.given = schema.num_covariates - len(schema.gaps or {})  # the covariates that are not shares of gaps
        self.layer = FourierLayer(schema.width, m)
        self.perceptrons = _Perceptrons(settings.members + 1, inputs, settings.width, schema.num_outputs + 1)
        self.register_buffer("feature_mean", torch.zeros(inputs))
        self.register_buffer("feature_gain", torch.zeros(inputs))
        self.register_buffer("log_sizes", torch.zeros(3))  # the least, mean and greatest in training
        self.register_buffer(
            "sees_size", torch.tensor([settings.use_size] * settings.members + [True]).float(), persistent=False
        )

    @torch.no_grad()
    def initialise(self, bags: Bags, generator: torch.Generator) -> None:
        self.layer.frequencies.copy_(multiscale_frequencies(self.layer.num_frequencies, bags.num_features, generator))
        self.perceptrons.reset_parameters(generator)
        summary, m = Core.summarise(self, bags), self.layer.num_frequencies
        spread, self.feature_mean = torch.std_mean(self._features(summary), 0, correction=0)
        self.feature_gain = INPUT_GAIN / (spread + 1e-3)
        self.feature_gain[5 * m : 5 * m + self.given] = COVARIATE_GAIN
        if bags.sizes.max() == 1:  # one point has amplitude 1, so all that varies in that feature is rounding
            self.feature_gain[2 * m : 3 * m] = 0
        logs = summary.sizes.log()
        self.log_sizes.copy_(torch.stack([logs.min(), logs.mean(), logs.max()]))

    def parameter_groups(self) -> list[dict[str, Any]]:
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return [
            {"params": [self.layer.frequencies], "lr": rate},
            {
                "params": list(self.perceptrons.parameters()),
                "lr": rate,
                "weight_decay": decay,
                "decoupled_weight_decay": True,
            },
        ]

    def size_feature(self, sizes: Tensor) -> Tensor:
        """Return the bags' log sizes, centred and kept to the range of training, shape ``(B, 1)``."""
        least, mean, greatest = self.log_sizes
        return (sizes.log().clamp(least, greatest) - mean)[:, None]

    def loss(self, summary: Summary, targets: Tensor, clean: Tensor) -> Tensor:
        members, log_scale, clean_logit = self.opinions(summary)
        watching = functional.binary_cross_entropy_with_logits(clean_logit, clean) if self.noise else 0
        if self.classifies:
            return -(members.log_softmax(2) * targets).sum(2).mean() + WATCHER_WEIGHT * watching
        errors = members - targets
        watching += (errors.detach().mean(0).abs() / log_scale.exp() + log_scale).mean()  # a Laplace likelihood
        return (errors.square() + CORNER**2).sqrt().mean() + WATCHER_WEIGHT * watching

    @staticmethod
    def _features(summary: Summary) -> Tensor:
        real, imaginary = summary.cf.movedim(-1, 0).contiguous()  # PyTorch does not vectorise over strided values
        power = real * real + imaginary * imaginary
        inverse = (power + PHASE_FLOOR).rsqrt()
        # At a low frequency 1 − |φ|² is the variance along it, so its logarithm tells scales apart evenly.
        return torch.cat(
            [real * inverse, imaginary * inverse, (1.0001 - power).log(), real, imaginary, summary.covariates], 1
        )

    def opinions(self, summary: Summary) -> tuple[Tensor, Tensor, Tensor]:
        """Return each member's outputs, and the watcher's log error scale and logit of the bag being clean."""
        seen = self.size_feature(summary.sizes) * self.sees_size
        outputs = self.perceptrons((self._features(summary) - self.feature_mean) * self.feature_gain, 3 * seen)
        return outputs[:-1, :, :-1], (outputs[-1, :, :-1] - 1).clamp(-8, 3), outputs[-1, :, -1]
