"""A whole model: scaling, a core, and the way back to the labels."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phasenet.bags import Bags, BagsLike, as_bags
from phasenet.errors import InputError, OutOfRangeWarning
from phasenet.models.core import Core
from phasenet.models.intervals import COVERAGE, Calibration
from phasenet.models.network import PaperNetwork
from phasenet.models.ranges import TrainingRanges
from phasenet.models.ridge import RidgeModel
from phasenet.models.robust import RobustNetwork
from phasenet.models.settings import NetworkSettings, RidgeSettings, RobustSettings, Settings, TwoLevelSettings
from phasenet.scaling import Scaler
from phasenet.schema import Schema, default_names
from phasenet.tensors import Floats, all_finite

__all__ = ["BagModel"]


WATCHED_BAGS = 64

_CORES: dict[type[Settings], Any] = {
    RobustSettings: RobustNetwork,
    NetworkSettings: PaperNetwork,
    RidgeSettings: RidgeModel,
    TwoLevelSettings: RidgeModel,
}


class BagModel(nn.Module):
    """A model that takes bags, and gives predictions, in the data's own units.

    Bags are ``Bags``, a ``(B, n, d)`` array or a list of ``(n_i, d)`` arrays, in raw units and with their signs.

    Attributes:
        settings: What it was built with.
        schema: The names of its features, in the order that it takes them, of its targets, and of any classes.
        core: Maps standardised bags to standardised targets or to logits.
        target_centre: The training targets' mean, or each class's share of the training bags.
        origin: Plain facts about its training: the data set's options, whether that is simulated, and the seed.
    """

    target_centre: Tensor
    target_scale: Tensor

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.schema = settings, schema
        self.origin: dict[str, Any] = {}
        self.scaler = Scaler(schema.mask(schema.absolute, "absolute"))
        self.ranges = TrainingRanges(len(schema.features))
        self.calibration = Calibration(len(schema.targets))
        with torch.random.fork_rng(devices=[]):  # these weights are placeholders, and should not use up the user's seed
            self.core: Core = _CORES[type(settings)](settings, schema)
        self.register_buffer("target_centre", torch.zeros(schema.num_outputs, dtype=torch.float64))
        self.register_buffer("target_scale", torch.ones(schema.num_outputs, dtype=torch.float64))

    @property
    def device(self) -> torch.device:
        return self.target_centre.device

    @property
    def bag_column(self) -> str | None:
        """The column that told its training bags apart, or ``None`` if each was a file."""
        dataset = self.origin.get("dataset", {})
        return None if dataset.get("name") == "table" and dataset.get("bag") is None else self.schema.bag

    def predict(self, bags: BagsLike) -> NDArray[Any]:
        """Predict each bag's label or class name: shape ``(B,)``, or ``(B, T)`` for several targets."""
        predictions = self.decode(self._watched_outputs(bags)).numpy(force=True)
        if self.schema.classes:
            return np.array(self.schema.classes)[predictions.argmax(1)]
        return predictions if len(self.schema.targets) > 1 else predictions[:, 0]

    def predict_proba(self, bags: BagsLike) -> Floats:
        """Return each bag's probability of each class in ``schema.classes``."""
        if not self.schema.classes:
            raise InputError("this is a regression model, which has no classes")
        return self.decode(self._watched_outputs(bags)).numpy(force=True)

    def predict_interval(self, bags: BagsLike, coverage: float = COVERAGE) -> tuple[Floats, Floats]:
        """Return lower and upper bounds that hold the label of that share of bags like the training bags."""
        if self.schema.classes:
            raise InputError("this is a classifier, which has probabilities instead of intervals")
        lower, upper = self.bounds(self._watched_outputs(bags), coverage).squeeze(2).numpy(force=True)
        return lower, upper

    @torch.no_grad()
    def out_of_range(self, bags: BagsLike) -> NDArray[np.bool_]:
        """Flag, with shape ``(B, d)``, the features in which a bag is far from every training bag."""
        return torch.cat([self.ranges(self._folded(block)) for block in self._checked(bags).blocks()]).numpy(force=True)

    @torch.no_grad()
    def amplitudes(self, bags: BagsLike) -> Tensor:
        """Return |φ| at the model's frequencies, shape ``(B, m)``. Near 1 / √n, a phase is mostly sampling noise."""
        return torch.hypot(*self.core.characteristic(self.scaler(self._checked(bags))).unbind(-1))

    def forward(self, bags: Bags) -> Tensor:
        return self.decode(self.core(self.scaler(bags)))

    def fit_scaling(self, points: Tensor, bags: Bags, targets: Floats) -> None:
        """Learn the scaling and the ranges from samples of the training points and bags, and all their targets."""
        self.scaler.fit(points)
        self.ranges.fit(self._folded(bags))
        for name, column in zip(self.schema.targets, targets.T, strict=True):
            if column.min() == column.max():
                raise InputError(
                    f"the target {name!r} is the same for every training bag, so there is nothing to learn"
                )
        if self.schema.classes:
            self.target_centre.copy_(self.encode(targets).double().mean(0))
        else:
            self.target_centre.copy_(torch.from_numpy(targets.mean(0)))
            self.target_scale.copy_(torch.from_numpy(targets.std(0)))

    def encode(self, targets: Floats) -> Tensor:
        """Return ``(B, T)`` targets standardised, or class numbers as one-hot rows."""
        values = torch.from_numpy(targets).to(self.device)
        if self.schema.classes:
            return nn.functional.one_hot(values[:, 0].long(), self.schema.num_outputs).float()
        return ((values - self.target_centre) / self.target_scale).float()

    @torch.no_grad()
    def run(self, standardised: Iterable[Bags]) -> Tensor:
        """Return the core's outputs for blocks of standardised bags."""
        if training := self.training:
            self.eval()
        outputs = torch.cat([self.core(block) for block in standardised])
        if training:
            self.train()
        if not all_finite(outputs):
            raise InputError("the model gives non-finite predictions: its weights are damaged or its training diverged")
        return outputs

    def decode(self, outputs: Tensor) -> Tensor:
        """Turn the core's outputs into predictions in the targets' units, or into probabilities, as float64."""
        values = outputs[..., : self.schema.num_outputs].double()
        return values.softmax(-1) if self.schema.classes else values * self.target_scale + self.target_centre

    def error_scales(self, outputs: Tensor) -> Tensor:
        """Return, in the targets' units, what each prediction's error is proportional to."""
        count = self.schema.num_outputs
        return self.target_scale * (outputs[..., count:] if outputs.shape[-1] > count else torch.ones_like(outputs))

    def bounds(self, outputs: Tensor, coverage: float) -> Tensor:
        """Turn the core's outputs into intervals: the lower bounds, stacked on the upper ones."""
        centre, reach = self.decode(outputs), self.calibration.factor(coverage) * self.error_scales(outputs)
        return torch.stack([centre - reach, centre + reach])

    def outputs(self, bags: BagsLike) -> Tensor:
        """Return the core's outputs for raw bags."""
        return self.run(map(self.scaler, self._checked(bags).blocks()))

    def _watched_outputs(self, bags: BagsLike) -> Tensor:
        """Warn of a change of unit, which a few of the bags are enough to show."""
        bags = self._checked(bags)
        shares = self.ranges(self._folded(next(bags.blocks(WATCHED_BAGS)))).float().mean(0).tolist()
        if far := [name for name, share in zip(self.schema.features, shares, strict=True) if share > 0.5]:
            message = f"the bags are far outside the training range in {', '.join(far)}: check the units"
            warnings.warn(message, OutOfRangeWarning, stacklevel=3)
        return self.outputs(bags)

    def _folded(self, bags: Bags) -> Bags:
        bags = bags.to(self.device, torch.float64)
        return bags.with_points(self.scaler.fold(bags.points))

    def _checked(self, bags: BagsLike) -> Bags:
        names = self.schema.features
        bags = as_bags(bags, None if names == default_names(len(names)) else names)
        if bags.num_features != len(self.schema.features):
            raise InputError(
                f"the bags have {bags.num_features} features, but the model takes {len(self.schema.features)}: "
                + ", ".join(self.schema.features)
            )
        return bags
