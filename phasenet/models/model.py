"""A whole model: an encoder, a core, and the way back to the labels."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phasenet.errors import InputError, OutOfRangeWarning
from phasenet.models.auto import AutoModel
from phasenet.models.core import Core
from phasenet.models.intervals import COVERAGE, Calibration
from phasenet.models.labels import Labels
from phasenet.models.network import PaperNetwork
from phasenet.models.origin import Origin
from phasenet.models.prediction import Prediction
from phasenet.models.ranges import TrainingRanges
from phasenet.models.ridge import RidgeModel
from phasenet.models.robust import RobustNetwork
from phasenet.models.settings import (
    AutoSettings,
    NetworkSettings,
    RidgeSettings,
    RobustSettings,
    Settings,
    TwoLevelSettings,
)
from phasenet.nn.encoder import Encoder
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats, all_finite
from phasenet.options import Fraction, checked
from phasenet.schema import Schema
from phasenet.tables.dataset import Subset
from phasenet.tables.reader import read

__all__ = ["BagModel"]


WATCHED_BAGS = 64

_CORES: dict[type[Settings], Any] = {
    AutoSettings: AutoModel,
    RobustSettings: RobustNetwork,
    NetworkSettings: PaperNetwork,
    RidgeSettings: RidgeModel,
    TwoLevelSettings: RidgeModel,
}


class BagModel(nn.Module):
    """A model that takes bags, and gives predictions, in the data's own units.

    A ``source`` is ``Bags``, a ``(B, n, d)`` array, a list of ``(n_i, d)`` arrays or data frames, a data set, or a
    path or data frame with a row for each point. Its values are raw, with their signs. Results have a row for each
    bag, in order of first appearance.

    Attributes:
        settings: What it was built with.
        schema: Its columns' roles, its features in the order that it takes them, and any classes.
        core: Maps encoded bags to encoded labels or to logits.
    """

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.schema, self.origin = settings, schema, Origin()
        self.encoder, self.labels = Encoder(schema), Labels(schema)
        self.ranges = TrainingRanges(len(schema.names))
        self.calibration = Calibration(len(schema.targets))
        with torch.random.fork_rng(devices=[]):  # these weights are placeholders, and should not use up the user's seed
            self.core: Core = _CORES[type(settings)](settings, schema)

    @property
    def device(self) -> torch.device:
        return self.labels.centre.device

    @property
    def coverage(self) -> float | None:
        """That of its intervals unless another is asked for, or ``None`` if it has too few calibration bags."""
        return COVERAGE if self.calibration.supports(COVERAGE) else None

    def predict(self, source: Any) -> NDArray[Any]:
        """Predict each bag's label or class name: shape ``(B,)``, or ``(B, T)`` for several targets."""
        return self.prediction(self._watched(source)).labels

    def predict_proba(self, source: Any) -> Floats:
        """Return each bag's probability of each class in ``schema.classes``."""
        if not self.schema.classes:
            raise InputError("this is a regression model, which has no classes")
        return self.prediction(self._watched(source)).values

    def predict_interval(self, source: Any, coverage: float = COVERAGE) -> tuple[Floats, Floats]:
        """Return lower and upper bounds that hold the label of that share of bags like the training bags."""
        bounds = self.prediction(self._watched(source), checked("coverage", coverage, Fraction)).bounds
        if bounds is None:
            raise InputError("this is a classifier, which has probabilities instead of intervals")
        lower, upper = bounds if len(self.schema.targets) > 1 else bounds[..., 0]
        return lower, upper

    @torch.no_grad()
    def out_of_range(self, source: Any) -> NDArray[np.bool_]:
        """Flag, with shape ``(B, d)``, the features in which a bag is far from every training bag."""
        blocks = read(source, self.schema.inputs).bags.blocks(width=self.schema.width)
        return torch.cat([self.ranges(self.encoder.unscaled(block)) for block in blocks]).numpy(force=True)

    def forward(self, bags: Bags) -> Tensor:
        return self.labels.decode(self.core(self.encoder(bags)))

    def fit_encoding(self, train: Subset, transform: bool = False) -> None:
        """Learn the encoder, the ranges and the labels' scale from the training bags."""
        self.encoder.learn(train)
        self.ranges.fit(self.encoder.unscaled(train.thinned_bags() if self.schema.covariates else train.sample_bags()))
        self.labels.fit(train.targets, transform)

    def prediction(self, bags: Bags | Subset, coverage: float | None = None) -> Prediction:
        """Predict for bags whose columns are in the schema's order, with intervals if a coverage is given."""
        return self.decode(self.outputs(bags), coverage)

    def outputs(self, bags: Bags | Subset) -> Tensor:
        """Return the core's outputs for raw bags."""
        blocks = bags.blocks(width=self.schema.width) if isinstance(bags, Bags) else bags.blocks()
        return self.run(map(self.encoder, blocks))

    @torch.no_grad()
    def run(self, encoded: Iterable[Bags]) -> Tensor:
        """Return the core's outputs for blocks of encoded bags."""
        if training := self.training:
            self.eval()
        outputs = torch.cat([self.core(block) for block in encoded])
        if training:
            self.train()
        if not all_finite(outputs):
            raise InputError("the model gives non-finite predictions: its weights are damaged or its training diverged")
        return outputs

    def decode(self, outputs: Tensor, coverage: float | None = None) -> Prediction:
        """Turn the core's outputs into the labels' units."""
        values, bounds = self.labels.decode(outputs).numpy(force=True), None
        if coverage is not None and not self.schema.classes:
            bounds = self.labels.bounds(outputs, self.calibration.factor(coverage)).numpy(force=True)
        return Prediction(self.schema, values, bounds)

    @torch.no_grad()
    def amplitudes(self, bags: Bags) -> Tensor:
        """Return |φ| at the model's frequencies, shape ``(B, m)``. Near 1 / √n, a phase is mostly sampling noise."""
        summary = self.core.summarise(self.encoder(bags))
        return torch.hypot(*torch.cat([summary.cf, *summary.spectra.values()], 1).unbind(-1))

    def _watched(self, source: Any) -> Bags:
        """Read the bags, and warn of a change of unit, which a few of them are enough to show."""
        bags = read(source, self.schema.inputs).bags
        shares = (
            self.ranges(self.encoder.unscaled(next(bags.blocks(WATCHED_BAGS, self.schema.width))))
            .float()
            .mean(0)
            .tolist()
        )
        if far := [name for name, share in zip(self.schema.names, shares, strict=True) if share > 0.5]:
            message = f"the bags are far outside the training range in {', '.join(far)}: check the units"
            warnings.warn(message, OutOfRangeWarning, stacklevel=3)
        return bags
