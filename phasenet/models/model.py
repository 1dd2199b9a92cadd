"""A whole model: scaling, a core, and the way back to the labels' units."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phasenet.bags import Bags, BagsLike, all_finite, as_bags
from phasenet.errors import InputError
from phasenet.models.network import PaperNetwork
from phasenet.models.ranges import TrainingRanges
from phasenet.models.ridge import RidgeModel
from phasenet.models.scaling import InputScaler
from phasenet.models.settings import NetworkSettings, RidgeSettings, Settings, TwoLevelSettings
from phasenet.schema import Schema

__all__ = ["BagModel"]

_CORES: dict[type[Settings], Any] = {
    NetworkSettings: PaperNetwork,
    RidgeSettings: RidgeModel,
    TwoLevelSettings: RidgeModel,
}


class BagModel(nn.Module):
    """A model that takes bags, and gives predictions, in the data's own units.

    Attributes:
        settings: What it was built with.
        schema: The names of its features, in the order that :meth:`predict` takes them, and of its targets.
        scaler: Standardises the points.
        core: Maps standardised bags to standardised targets.
        origin: Plain facts about its training: the data set's options, whether that is simulated, and the seed.
    """

    target_centre: Tensor
    target_scale: Tensor

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.schema = settings, schema
        self.origin: dict[str, Any] = {}
        self.scaler = InputScaler(schema.mask(schema.absolute, "absolute"))
        self.ranges = TrainingRanges(len(schema.features))
        with torch.random.fork_rng(devices=[]):  # these weights are placeholders, and should not use up the user's seed
            self.core = _CORES[type(settings)](settings, len(schema.features), len(schema.targets))
        self.register_buffer("target_centre", torch.zeros(len(schema.targets), dtype=torch.float64))
        self.register_buffer("target_scale", torch.ones(len(schema.targets), dtype=torch.float64))

    @property
    def device(self) -> torch.device:
        return self.target_centre.device

    def fit_scaling(self, points: Tensor, bags: Bags, targets: NDArray[np.float64]) -> None:
        """Learn the scaling and the ranges from samples of the training points and bags, and all their targets."""
        self.scaler.fit(points)
        self.ranges.fit(self._folded(bags))
        for name, column in zip(self.schema.targets, targets.T, strict=True):
            if column.min() == column.max():
                raise InputError(
                    f"the target {name!r} is {column[0]:g} for every training bag, so there is nothing to learn"
                )
        self.target_centre.copy_(torch.from_numpy(targets.mean(0)))
        self.target_scale.copy_(torch.from_numpy(targets.std(0)))

    def encode(self, targets: NDArray[np.float64]) -> Tensor:
        """Return ``(B, T)`` targets as the core should give them."""
        return ((torch.from_numpy(targets).to(self.device) - self.target_centre) / self.target_scale).float()

    def decode(self, outputs: Tensor) -> Tensor:
        """Return the core's outputs in the targets' units, as float64."""
        return outputs * self.target_scale + self.target_centre

    def forward(self, bags: Bags) -> Tensor:
        return self.decode(self.core(self.scaler(bags)))

    @torch.no_grad()
    def infer(self, standardised: Iterable[Bags]) -> Tensor:
        """Predict for blocks of standardised bags, and return shape ``(B, T)``."""
        training = self.training
        outputs = torch.cat([self.eval().core(block) for block in standardised])
        self.train(training)
        if not all_finite(outputs):
            raise InputError("the model gives non-finite predictions: its weights are damaged or its training diverged")
        return self.decode(outputs)

    def predict(self, bags: BagsLike) -> NDArray[np.float64]:
        """Predict each bag's label: shape ``(B,)``, or ``(B, T)`` for several targets.

        Args:
            bags: ``Bags``, a ``(B, n, d)`` array or a list of ``(n_i, d)`` arrays, in raw units and with their signs.
        """
        return self.infer(map(self.scaler, self._checked(bags).blocks())).squeeze(1).numpy(force=True)

    @torch.no_grad()
    def out_of_range(self, bags: BagsLike) -> NDArray[np.bool_]:
        """Flag, with shape ``(B, d)``, the features in which a bag is far from every training bag."""
        return torch.cat([self.ranges(self._folded(block)) for block in self._checked(bags).blocks()]).numpy(force=True)

    @torch.no_grad()
    def amplitudes(self, bags: BagsLike) -> Tensor:
        """Return |φ| of raw bags at the model's frequencies, shape ``(B, m)``. Near 1 / √n, a phase is mostly noise."""
        return torch.hypot(*self.core.layer.characteristic(self.scaler(self._checked(bags))).unbind(-1))

    def _folded(self, bags: Bags) -> Bags:
        bags = bags.to(self.device, torch.float64)
        return bags.with_points(self.scaler.fold(bags.points))

    def _checked(self, bags: BagsLike) -> Bags:
        bags = as_bags(bags)
        if bags.num_features != len(self.schema.features):
            raise InputError(
                f"the bags have {bags.num_features} features, but the model takes {len(self.schema.features)}: "
                + ", ".join(self.schema.features)
            )
        return bags
