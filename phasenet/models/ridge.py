"""The paper's ridge models (section 5.2): a linear map on fixed random features."""

import torch
from torch import Tensor

from phasenet.models.core import Core, Summary
from phasenet.models.settings import RidgeSettings, TwoLevelSettings
from phasenet.nn.layers import FourierLayer, PhaseLayer
from phasenet.ops.bags import Bags
from phasenet.schema import Schema

__all__ = ["RidgeModel"]


def _as_points(vectors: Tensor) -> Bags:
    """Make each row a bag of one point, whose Fourier features are the row's random Fourier features."""
    return Bags(vectors, torch.arange(vectors.shape[0] + 1, device=vectors.device))


class RidgeModel(Core):
    """Standardised bags → features → for ``pgrr`` and ``ggrr``, features of those → a linear map in float64.

    The first features are of the bag's points or, for ``lgrr``, of its mean alone.
    """

    outer_centre: Tensor
    weights: Tensor

    def __init__(self, settings: RidgeSettings, schema: Schema) -> None:
        super().__init__()
        self.settings = settings
        layer = PhaseLayer if settings.name in ("plrr", "pgrr") else FourierLayer
        self.layer = layer(schema.width, settings.num_frequencies, learnable=False)
        self.outer = None
        if isinstance(settings, TwoLevelSettings):
            self.outer = FourierLayer(self.layer.out_features, settings.outer_frequencies, learnable=False)
            self.register_buffer("outer_centre", torch.zeros(self.layer.out_features))
        rows = 1 + (self.outer or self.layer).out_features + schema.num_covariates  # the intercept is first
        self.register_buffer("weights", torch.zeros(rows, schema.num_outputs, dtype=torch.float64))

    def first_input(self, bags: Bags) -> Bags:
        """Return what the first layer sees of the bags."""
        if self.settings.name != "lgrr":
            return bags
        means = _as_points(bags.means())
        means.covariates = bags.covariates
        return means

    def features(self, summary: Summary) -> Tensor:
        """Return what the linear map takes."""
        features = self.layer.features(summary.cf)
        return summary.beside(features if self.outer is None else self.outer(_as_points(features - self.outer_centre)))

    def summarise(self, bags: Bags) -> Summary:
        return super().summarise(self.first_input(bags))

    def head(self, summary: Summary) -> Tensor:
        return torch.addmm(self.weights[0], self.features(summary).double(), self.weights[1:])
