"""Running a model on noisy copies of its test bags."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from phasenet.errors import InputError
from phasenet.models import BagModel, Prediction
from phasenet.nn.noise import Family, bag_noise
from phasenet.ops.bags import Bags
from phasenet.ops.moments import robust_moments
from phasenet.options import NonNegative, Options, up_to
from phasenet.schema import Schema
from phasenet.tables.dataset import Subset

__all__ = ["NoiseOptions", "noisy_prediction"]

NOISY_BAGS = 2500  # at each level, which give its error to a per cent or two


@dataclass(frozen=True)
class NoiseOptions(Options):
    """See ``configs/noise/gaussian.yaml``."""

    section: ClassVar[str] = "noise."
    config: ClassVar[str] = "noise/gaussian"
    family: Family
    levels: list[NonNegative]
    repeats: Annotated[int, *up_to(10_000)] | None
    features: list[str] | None
    protocol: Literal["paper", "physical"]

    def for_bags(self, count: int) -> "NoiseOptions":
        """Settle the number of repeats, given that of the test bags."""
        return replace(self, repeats=self.repeats or min(20, max(4, NOISY_BAGS // count)))

    def mask(self, schema: Schema) -> list[bool]:
        """Return, for each feature, whether it gets noise."""
        mask = schema.mask(schema.measured if self.features is None else self.features, "noise.features")
        for name in set(compress(schema.names, mask)) - set(schema.measured):
            raise InputError(f"noise.features names {name!r}, but noise goes only on the points' measured numbers")
        return mask


def _noise_variance(model: BagModel, test: Subset, options: NoiseOptions) -> Tensor:
    """Return the variance at level 1 in each raw or encoded column: that of all the data set's points, or 0."""
    everything, mask, encoder = test.dataset.everything(), np.array(options.mask(model.schema)), model.encoder
    if options.protocol == "paper":
        points, mask = (
            encoder.sample(everything),
            mask[encoder.sources[: model.schema.width].tolist()],
        )
    else:
        points = everything.sample_points()
        points = points.where(points.isfinite(), points.nanmedian(0).values.nan_to_num())
        mask &= everything.sample_bags().unsteady().any(0).numpy(force=True)
    return torch.from_numpy(robust_moments(points.double().numpy(force=True))[1] ** 2 * mask).to(model.device)


def noisy_prediction(model: BagModel, test: Subset, options: NoiseOptions, seed: int) -> Prediction:
    """Predict for noisy copies of the bags, with leading shape ``(levels, repeats, B)``.

    The levels of one repeat scale the same draw, so that curves are smooth and do not depend on the other levels.
    """
    generator = torch.Generator(model.device).manual_seed(seed)
    variance = _noise_variance(model, test, options)

    def run_block(block: Bags) -> Tensor:
        # The paper's noise goes on the features as the model sees them, and physical noise on the raw ones.
        paper = options.protocol == "paper"
        base = model.encoder(block) if paper else block.to(model.device, torch.float64)
        repeats = []
        for _ in range(options.for_bags(len(test)).repeats or 0):
            noise = bag_noise(base, variance.float() if paper else variance, options.family, generator)
            copies = (base.with_points(base.points.add(noise, alpha=level**0.5)) for level in options.levels)
            repeats.append(model.run(copies if paper else map(model.encoder, copies)).unflatten(0, (-1, len(block))))
        return torch.stack(repeats, 1)

    return model.decode(torch.cat([run_block(block) for block in test.blocks()], 2), model.coverage)
