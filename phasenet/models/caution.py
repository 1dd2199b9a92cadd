"""What stands between any core and a confident mistake."""

import torch
from torch import Tensor, nn

from phasenet.models.fallback import Fallback
from phasenet.models.novelty import Novelty
from phasenet.models.profile import Profile
from phasenet.schema import Schema

__all__ = ["SIZE_POWER", "Caution"]

SIZE_POWER = -0.05  # of the error scale of a core that has none: most of its error is not from sampling


class Caution(nn.Module):
    """Gives each bag its novelty, and corrects the core's outputs for it.

    Attributes:
        unit: The standard deviation of a target's error, at an error scale of 1.
    """

    unit: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.count, self.classifies = schema.num_outputs, bool(schema.classes)
        self.novelty, self.fallback = Novelty(schema), Fallback(self.count)
        self.register_buffer("unit", torch.ones(self.count))

    def read(self, outputs: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Return a core's answers, as standardised labels or as probabilities, and their error scales."""
        answers, scales = outputs.double().tensor_split([self.count], 1)
        scales = scales if scales.shape[1] else (sizes[:, None] ** SIZE_POWER).expand_as(answers)
        return answers.softmax(1) if self.classifies else answers, scales

    def forward(self, outputs: Tensor, profile: Profile) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the corrected outputs beside their error scales; and the novelty, the signs and their surprises."""
        (answers, scales), novelty = self.read(outputs, profile.sizes), self.novelty
        surprises = novelty.surprises(signs := novelty(profile.facts, profile.sizes))
        # An answer well beyond the training labels is a sign too, and may be right or wild.
        limited, guessed = answers.clamp(*self.fallback.limits), (named := novelty.named(surprises)).labels
        excess = (answers - limited).detach().abs().float().clamp(max=1)
        guessed = guessed.where(excess == 0, guessed.maximum(novelty.alarm + 0.1 + excess))
        surprises = torch.cat(named := named._replace(labels=guessed), 1)
        variances, scores = (scales.float() * self.unit).square() + excess.square(), surprises.amax(1)
        answers, variances = self.fallback(limited, variances, novelty.named(signs), named, scores)
        outputs = answers.clamp(min=1e-300).log() if self.classifies else answers
        scales = variances.detach().sqrt() / self.unit
        return torch.cat([outputs, scales], 1), novelty.p_values(scores), signs, surprises
