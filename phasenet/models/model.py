"""A whole model: an encoder, a core, and the way back to the labels."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from phasenet.errors import ChanceWarning, InputError, OutOfRangeWarning
from phasenet.models.auto import AutoModel
from phasenet.models.caution import Caution
from phasenet.models.core import Core
from phasenet.models.influence import influences
from phasenet.models.intervals import COVERAGE, Calibration
from phasenet.models.labels import Labels
from phasenet.models.network import PaperNetwork
from phasenet.models.novelty import Novelty
from phasenet.models.origin import Origin
from phasenet.models.prediction import Prediction
from phasenet.models.profile import Profile
from phasenet.models.ranges import TrainingRanges
from phasenet.models.review import Findings, Review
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
from phasenet.ops.bags import Bags, BagsLike, as_bags
from phasenet.ops.tensors import Floats, all_finite
from phasenet.options import Fraction, checked
from phasenet.schema import Schema
from phasenet.tables.dataset import Subset
from phasenet.tables.reader import read

__all__ = ["BagModel"]


OUT_OF_RANGE = 1e-6  # the novelty of a bag that is out of range, if no training bag was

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
        caution: Corrects those for bags unlike the training bags. A model of format 1 has none.
    """

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        self.settings, self.schema, self.origin = settings, schema, Origin()
        self.encoder, self.labels = Encoder(schema), Labels(schema)
        self.ranges = TrainingRanges(len(schema.names))
        self.calibration = Calibration(len(schema.targets))
        self.caution: Caution | None = None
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
        return self._watched(source).labels

    def predict_proba(self, source: Any) -> Floats:
        """Return each bag's probability of each class in ``schema.classes``."""
        if not self.schema.classes:
            raise InputError("this is a regression model, which has no classes")
        return self._watched(source).values

    def predict_interval(self, source: Any, coverage: float = COVERAGE) -> tuple[Floats, Floats]:
        """Return lower and upper bounds that hold the label of that share of bags like the training bags."""
        bounds = self._watched(source, checked("coverage", coverage, Fraction)).bounds
        if bounds is None:
            raise InputError("this is a classifier, which has probabilities instead of intervals")
        lower, upper = bounds if len(self.schema.targets) > 1 else bounds[..., 0]
        return lower, upper

    def novelty(self, source: Any) -> Floats:
        """Return each bag's p-value for being like the training bags. Below 0.01, do not rely on its prediction."""
        return self.review(self._read(source))[1].p_values

    def out_of_range(self, source: Any) -> NDArray[np.bool_]:
        """Flag, with shape ``(B, d)``, the features in which a bag is far from every training bag."""
        return self.review(self._read(source))[1].out_of_range

    @torch.inference_mode(False)
    def explain(self, source: Any) -> list[NDArray[np.float32]]:
        """Return, for each bag, every point's influence on each target or class's probability: shape ``(points, k)``.

        Leave out a few points, and the prediction falls by about the sum of their influences.
        """
        if self.origin.chance:
            warnings.warn(ChanceWarning(), stacklevel=2)
        return [
            own
            for block, found in self.influences(self._read(source))
            for own in np.split(found.numpy(force=True), block.host_offsets[1:-1])
        ]

    def forward(self, bags: BagsLike) -> Tensor:
        return self._values(self.encoder(as_bags(bags, gaps=bool(self.schema.gaps))))

    def fit_encoding(self, train: Subset, transform: bool = False) -> None:
        """Learn the encoder and the labels' scale from the training bags."""
        self.encoder.learn(train)
        self.labels.fit(train.targets, transform)

    def prediction(self, bags: Bags | Subset, coverage: float | None = None) -> Prediction:
        """Predict for bags whose columns are in the schema's order, with intervals if a coverage is given."""
        return self.decode(self.outputs(bags), coverage)

    def review(self, bags: Bags, coverage: float | None = None) -> tuple[Prediction, Review]:
        """Return that prediction, and how the bags differ from the training bags."""
        findings: list[Findings] = []
        prediction = self.decode(self.run(self._encoded(bags), findings), coverage)
        return prediction, Review(self.encoder, self._novelty, findings)

    def influences(self, bags: Bags | Subset) -> Iterator[tuple[Bags, Tensor]]:
        """Yield blocks of raw bags, encoded, with their points' influences."""
        learned = [parameter for parameter in self.parameters() if parameter.requires_grad]
        for block in self._encoded(bags):
            try:
                for parameter in learned:  # or the kernels would work out their gradients too
                    parameter.requires_grad_(False)
                with self._evaluating():
                    found = influences(self._values, block, self.labels.classifies)
            finally:
                for parameter in learned:
                    parameter.requires_grad_(True)
            yield block, found

    def outputs(self, bags: Bags | Subset) -> Tensor:
        """Return :meth:`run`'s result for raw bags."""
        return self.run(self._encoded(bags))

    @torch.no_grad()
    def run(self, encoded: Iterable[Bags], findings: list[Findings] | None = None) -> Tensor:
        """Return the outputs, their error scales and the novelty, side by side, for blocks of encoded bags."""
        with self._evaluating():
            outputs = torch.cat([self.checked(block, findings) for block in encoded])
        if not all_finite(outputs):
            raise InputError("the model gives non-finite predictions: its weights are damaged or its training diverged")
        return outputs

    def decode(self, outputs: Tensor, coverage: float | None = None) -> Prediction:
        """Turn what :meth:`run` gives, or the core alone, into the labels' units."""
        values, bounds = self.labels.decode(outputs).numpy(force=True), None
        if coverage is not None and not self.schema.classes:
            bounds = self.labels.bounds(outputs, self.calibration.factor(coverage)).numpy(force=True)
        novelty = outputs[..., -1].numpy(force=True) if outputs.shape[-1] > 2 * self.labels.count else None
        return Prediction(self.schema, values, bounds, novelty)

    @torch.no_grad()
    def amplitudes(self, bags: Bags) -> Tensor:
        """Return |φ| at the model's frequencies, shape ``(B, m)``. Near 1 / √n, a phase is mostly sampling noise."""
        summary = self.core.summarise(self.encoder(bags))
        return torch.hypot(*torch.cat([summary.cf, *summary.spectra.values()], 1).unbind(-1))

    @property
    def _novelty(self) -> Novelty | None:
        return self.caution.novelty if self.caution else None

    def _read(self, source: Any) -> Bags:
        return read(source, self.schema.inputs).bags

    def _encoded(self, bags: Bags | Subset) -> Iterator[Bags]:
        return map(self.encoder, bags.blocks(width=self.schema.width))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        if training := self.training:
            self.eval()
        yield
        if training:
            self.train()

    def _values(self, encoded: Bags) -> Tensor:
        return self.labels.decode(self.checked(encoded))

    def checked(self, encoded: Bags, findings: list[Findings] | None = None) -> Tensor:
        """Return :meth:`run`'s result for one block."""
        outputs, profile, caution = self.core(encoded), Profile.of(encoded.detach()), self.caution
        far = self.ranges(self.encoder.raw_moments(profile.means, profile.spreads, profile.covariates), profile.sizes)
        if caution is None:
            outputs = nn.functional.pad(outputs.double(), (0, 2 * self.labels.count - outputs.shape[1]), value=1)
            novelty, signs, surprises = torch.ones_like(profile.sizes), far, far
        else:
            outputs, novelty, signs, surprises = caution(outputs, profile)
        stray = OUT_OF_RANGE + (caution.novelty.strays if caution else 0)
        novelty = novelty.clamp(max=stray).where(far.any(1), novelty).double()
        if findings is not None:
            findings.append(Findings.of(self._novelty, novelty, far, signs, surprises))
        return torch.cat([outputs, novelty[:, None]], 1)

    def _watched(self, source: Any, coverage: float | None = None) -> Prediction:
        prediction, review = self.review(self._read(source), coverage)
        if remarks := review.remarks():
            warnings.warn(". ".join([*remarks, "novelty() tells which bags"]), OutOfRangeWarning, stacklevel=3)
        return prediction
