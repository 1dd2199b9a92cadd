"""Scoring a model on held-out bags, clean and under noise."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from phasenet.bags import Bags
from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.moments import robust_moments
from phasenet.noise import Family, bag_noise
from phasenet.options import Count, NonNegative, Options, defaults
from phasenet.schema import Schema

__all__ = ["Assessment", "NoiseOptions", "assess", "noisy_predictions", "predict_subset", "regression_metrics"]

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class NoiseOptions(Options):
    """See ``configs/noise/gaussian.yaml``."""

    section: ClassVar[str] = "noise."
    family: Family
    levels: list[NonNegative]
    repeats: Count
    features: list[str] | None
    protocol: Literal["paper", "physical"]

    @classmethod
    def of(cls, **changes: Any) -> "NoiseOptions":
        """Return the default options with some of them changed."""
        return cls.parse({**defaults("noise/gaussian"), **changes})

    def mask(self, schema: Schema) -> list[bool]:
        """Return, for each feature, whether it gets noise."""
        return schema.mask(schema.features if self.features is None else self.features, "noise.features")


@dataclass(frozen=True)
class Assessment:
    """A model's predictions for test bags, and the content of ``metrics.json``."""

    model: BagModel
    test: Subset
    predictions: Floats
    metrics: dict[str, Any]


def predict_subset(model: BagModel, bags: Subset) -> Floats:
    """Return predictions of shape ``(B, T)``."""
    return model.infer(map(model.scaler, bags.blocks())).numpy(force=True)


def regression_metrics(predictions: Floats, targets: Floats, names: list[str]) -> dict[str, Any]:
    """Return RMSE, MSE, MAE and R², averaged over the targets, and each target's own if there are several."""
    from torchmetrics import functional

    predicted, true = torch.tensor(predictions), torch.tensor(targets)
    mse = functional.mean_squared_error(predicted, true).item()
    scores: dict[str, Any] = {
        "rmse": mse**0.5,
        "mse": mse,
        "mae": functional.mean_absolute_error(predicted, true).item(),
    }
    # torchmetrics takes a sum of squares below 1e-4 for zero, and loses digits to a large mean: standardise first.
    centre, spread = true.mean(0), true.std(0, correction=0)
    scores["r2"] = (
        functional.r2_score((predicted - centre) / spread, (true - centre) / spread).item() if spread.all() else None
    )
    if len(names) > 1:
        scores["targets"] = {
            name: regression_metrics(predictions[:, [i]], targets[:, [i]], [name]) for i, name in enumerate(names)
        }
    return scores


def _noise_variance(model: BagModel, test: Subset, options: NoiseOptions) -> Tensor:
    """Return each feature's variance at level 1: that of all the data set's points, or 0 if it gets no noise."""
    everything, mask = test.dataset.everything(), np.array(options.mask(model.schema))
    points = everything.sample_points().to(model.device, torch.float64)
    if options.protocol == "paper":
        points = model.scaler.fold(points)
    else:
        bags = everything.sample_bags()
        mask &= (bags.points != bags.per_point(bags.points[bags.offsets[:-1]])).any(0).numpy(force=True)
    return torch.from_numpy(robust_moments(points.numpy(force=True))[1] ** 2 * mask).to(model.device)


def noisy_predictions(model: BagModel, test: Subset, options: NoiseOptions, seed: int) -> Floats:
    """Return predictions for noisy copies of the bags, shape ``(levels, repeats, B, T)``.

    The levels of one repeat scale the same draw, so that curves are smooth and do not depend on the other levels.
    """
    generator = torch.Generator(model.device).manual_seed(seed)
    variance, gain = _noise_variance(model, test, options), model.scaler.gain

    def predict_block(block: Bags) -> Tensor:
        # The paper's noise goes on the features as the model sees them, and physical noise on the raw ones.
        paper = options.protocol == "paper"
        base = model.scaler(block) if paper else block.to(model.device, torch.float64)
        repeats = []
        for _ in range(options.repeats):
            noise = bag_noise(base, (variance * gain**2).float() if paper else variance, options.family, generator)
            copies = (base.with_points(base.points.add(noise, alpha=level**0.5)) for level in options.levels)
            repeats.append(model.infer(copies if paper else map(model.scaler, copies)).unflatten(0, (-1, len(block))))
        return torch.stack(repeats, 1).cpu()

    return torch.cat([predict_block(block) for block in test.blocks()], 2).numpy()


def assess(model: BagModel, test: Subset, noise: NoiseOptions, seed: int) -> Assessment:
    """Score a model beside the mean of its training targets, and under each level of noise."""
    predictions, names = predict_subset(model, test), model.schema.targets
    mean = np.broadcast_to(model.target_centre.numpy(force=True), predictions.shape)
    sweep = []
    if noise.levels:
        errors = np.sqrt(((noisy_predictions(model, test, noise, seed) - test.targets) ** 2).mean((2, 3)))
        for level, repeats in zip(noise.levels, errors, strict=True):
            low, high = np.percentile(repeats, [5, 95]).tolist()
            sweep.append({"level": level, "rmse": float(repeats.mean()), "p05": low, "p95": high})
    metrics = {
        "dataset": test.dataset.name,
        "simulated": test.dataset.simulated,
        "note": test.dataset.note,
        "targets": names,
        "model": model.settings.name,
        "seed": seed,
        "test": regression_metrics(predictions, test.targets, names),
        "mean_predictor": regression_metrics(mean, test.targets, names),
        "noise_family": noise.family if sweep else None,
        "noise_protocol": noise.protocol if sweep else None,
        "noise": sweep,
    }
    return Assessment(model, test, predictions, metrics)
