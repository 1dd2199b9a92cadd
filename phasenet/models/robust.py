"""The default model: as accurate as a ridge model on clean bags, and trained for noisy ones."""

import math
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from phasenet.models.core import Network, Summary
from phasenet.models.ridge import RidgeModel
from phasenet.models.settings import RidgeSettings, RobustSettings, model_settings
from phasenet.nn.frequencies import multiscale_frequencies
from phasenet.nn.layers import FourierLayer
from phasenet.ops.bags import Bags
from phasenet.ops.means import ecf
from phasenet.schema import Schema

__all__ = ["RobustNetwork"]

PHASE_FLOOR = 0.03  # added to |φ|², so that a phase fades where it would be sampling noise
INPUT_GAIN = 0.3  # the features are many and much alike
CORNER = 0.1  # errors beyond this share of the targets' spread count linearly
REACH = 3.0  # how many error scales the ridge model may move a prediction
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


class RobustNetwork(Network):
    """An ensemble of small perceptrons on each frequency's phase, amplitude and value, helped by a ridge model.

    One more perceptron watches the others. It learns the scale of their error, and how likely a bag is to be free of
    added noise. To that extent the prediction moves towards the ridge model's, which is fitted to clean bags and is
    often the better on few of them, but breaks under noise.
    """

    fewest_batches = 16
    feature_mean: Tensor
    feature_gain: Tensor
    log_sizes: Tensor
    sees_size: Tensor
    ridge_share: Tensor
    noisy_widening: Tensor

    def __init__(self, settings: RobustSettings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.noise, self.classifies = settings, settings.noise, bool(schema.classes)
        m = settings.num_frequencies
        self.layer = FourierLayer(len(schema.names), m)
        self.perceptrons = _Perceptrons(settings.members + 1, 5 * m, settings.width, schema.num_outputs + 1)
        self.ridge = RidgeModel(
            cast(RidgeSettings, model_settings("glrr", num_frequencies=settings.ridge_frequencies)), schema
        )
        self.register_buffer("feature_mean", torch.zeros(5 * m))
        self.register_buffer("feature_gain", torch.zeros(5 * m))
        self.register_buffer("log_sizes", torch.zeros(3))  # the least, mean and greatest in training
        self.register_buffer(
            "sees_size", torch.tensor([settings.use_size] * settings.members + [True]).float(), persistent=False
        )
        self.register_buffer("ridge_share", torch.zeros(()))
        self.register_buffer("noisy_widening", torch.zeros(()))  # a share of the error scale, for a surely noisy bag

    @torch.no_grad()
    def initialise(self, bags: Bags, generator: torch.Generator) -> None:
        self.layer.frequencies.copy_(multiscale_frequencies(self.layer.num_frequencies, bags.num_features, generator))
        self.perceptrons.reset_parameters(generator)
        spread, self.feature_mean = torch.std_mean(self._features(self.layer.characteristic(bags)), 0, correction=0)
        self.feature_gain = INPUT_GAIN / (spread + 1e-3)
        if bags.sizes.max() == 1:  # one point has amplitude 1, so all that varies in that feature is rounding
            self.feature_gain.view(5, -1)[2] = 0
        logs = bags.sizes.log()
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

    def summarise(self, bags: Bags) -> Summary:
        if not self.ridge_share:
            return super().summarise(bags)
        return Summary(ecf(bags, torch.cat([self.layer.frequencies, self.ridge.layer.frequencies])), bags.sizes)

    def head(self, summary: Summary) -> Tensor:
        m, (cf, sizes) = self.layer.num_frequencies, summary
        members, log_scale, clean_logit = self._opinions(cf[:, :m], sizes)
        # Bags smaller than any in training have errors that grow as 1 / √n.
        scale = (log_scale + (self.log_sizes[0] - sizes.log()).clamp(min=0)[:, None] / 2).exp()
        outputs, clean = members.mean(0), clean_logit.sigmoid()[:, None] if self.noise else 1
        if cf.shape[1] > m:
            pull = self.ridge.head(Summary(cf[:, m:], sizes)).to(outputs) - outputs
            if not self.classifies:
                pull = pull.clamp(-REACH * scale, REACH * scale)
            outputs = outputs + self.ridge_share * clean * pull
        return torch.cat([outputs, scale * (1 + self.noisy_widening * (1 - clean))], 1)

    def loss(self, summary: Summary, targets: Tensor, clean: Tensor) -> Tensor:
        members, log_scale, clean_logit = self._opinions(*summary)
        watching = functional.binary_cross_entropy_with_logits(clean_logit, clean) if self.noise else 0
        if self.classifies:
            return -(members.log_softmax(2) * targets).sum(2).mean() + WATCHER_WEIGHT * watching
        errors = members - targets
        watching += (errors.detach().mean(0).abs() / log_scale.exp() + log_scale).mean()  # a Laplace likelihood
        return (errors.square() + CORNER**2).sqrt().mean() + WATCHER_WEIGHT * watching

    @staticmethod
    def _features(cf: Tensor) -> Tensor:
        real, imaginary = cf.movedim(-1, 0).contiguous()  # PyTorch does not vectorise over strided values
        power = real * real + imaginary * imaginary
        inverse = (power + PHASE_FLOOR).rsqrt()
        # At a low frequency 1 − |φ|² is the variance along it, so its logarithm tells scales apart evenly.
        return torch.cat([real * inverse, imaginary * inverse, (1.0001 - power).log(), real, imaginary], 1)

    def _opinions(self, cf: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each member's outputs, and the watcher's log error scale and logit of the bag being clean."""
        least, mean, greatest = self.log_sizes
        seen = (sizes.log().clamp(least, greatest) - mean)[:, None] * self.sees_size
        outputs = self.perceptrons((self._features(cf) - self.feature_mean) * self.feature_gain, 3 * seen)
        return outputs[:-1, :, :-1], (outputs[-1, :, :-1] - 1).clamp(-8, 3), outputs[-1, :, -1]
