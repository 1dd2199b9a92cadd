"""Split conformal prediction intervals."""

import math

import torch
from torch import Tensor, nn

from phasenet.errors import InputError
from phasenet.options import Fraction, checked

__all__ = ["COVERAGE", "Calibration"]

COVERAGE = 0.9
MOST_SCORES = 2048


class Calibration(nn.Module):
    """The sorted errors, each over its predicted scale, of bags that took no part in fitting."""

    scores: Tensor

    def __init__(self, targets: int) -> None:
        super().__init__()
        self.register_buffer("scores", torch.full((MOST_SCORES, targets), math.inf))

    def __len__(self) -> int:
        return int(self.scores[:, 0].isfinite().sum())

    def fit(self, scores: Tensor) -> None:
        """Keep ``(B, T)`` scores."""
        self.scores[: min(len(scores), MOST_SCORES)] = scores[:MOST_SCORES].sort(0).values

    def supports(self, coverage: float) -> bool:
        """Return whether there are enough scores for a finite interval."""
        return self._rank(coverage) <= len(self)

    def factor(self, coverage: float) -> Tensor:
        """Return, for each target, the multiple of the predicted scale that covers this share of new bags."""
        if not self.supports(coverage):
            needed = max(10, math.ceil(coverage / (1 - coverage) - 1e-9))
            raise InputError(
                f"{coverage:.4g} coverage needs {needed} calibration bags, and this model had {len(self)}: "
                "train with more bags or a larger calibration_fraction. A share of fewer than 10 bags is not held out"
            )
        return self.scores[self._rank(coverage) - 1]

    def _rank(self, coverage: float) -> int:
        return math.ceil((len(self) + 1) * checked("coverage", coverage, Fraction) - 1e-9)
