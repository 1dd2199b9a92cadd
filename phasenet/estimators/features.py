"""Transformers from bags to fixed random features."""

from typing import ClassVar, Literal, Self

import numpy as np
import torch
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from phasenet.errors import InputError
from phasenet.estimators.base import OnBags, RandomState, frame_names, seed_of
from phasenet.nn.frequencies import median_bandwidth
from phasenet.nn.layers import FourierLayer, PhaseLayer
from phasenet.nn.scaler import Scaler
from phasenet.ops.bags import BagsLike, as_bags, sample_points
from phasenet.ops.tensors import Floats
from phasenet.options import Count, Positive, checked

__all__ = ["FourierFeatures", "PhaseFeatures"]


class FourierFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, OnBags):
    """Turns each bag into the 2m outputs of a :class:`~phasenet.FourierLayer` with fixed random frequencies.

    Args:
        num_frequencies: m.
        bandwidth: The Gaussian kernel's σ, after any standardising, or ``"median"`` for the median heuristic.
        standardize: Scale each feature to unit variance first. Features are always centred, which keeps float32
            accurate and changes no inner product.
        accelerator: ``"auto"`` takes a GPU if there is one; or ``"cpu"`` or ``"cuda"``.
        random_state: Fixes the frequencies.

    Attributes:
        bandwidth_: The σ that was used.
    """

    _layer: ClassVar[type[FourierLayer]] = FourierLayer

    def __init__(
        self,
        num_frequencies: int = 128,
        *,
        bandwidth: float | Literal["median"] = "median",
        standardize: bool = True,
        accelerator: str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.num_frequencies = num_frequencies
        self.bandwidth = bandwidth
        self.standardize = standardize
        self.accelerator = accelerator
        self.random_state = random_state

    def fit(self, X: BagsLike, y: object = None) -> Self:
        """Learn the scaling and draw the frequencies."""
        bags, count = as_bags(X).detach(), checked("num_frequencies", self.num_frequencies, Count)
        points, scaler = sample_points(bags, np.arange(len(bags))), Scaler([False] * bags.num_features)
        scaler.fit(points, scale=self.standardize)
        bandwidth = median_bandwidth(scaler.standardise(points)) if self.bandwidth == "median" else self.bandwidth
        self._note_names(frame_names(X))
        self.bandwidth_ = checked("bandwidth", bandwidth, Positive)
        generator = torch.Generator().manual_seed(seed_of(self.random_state))
        layer = self._layer(bags.num_features, count, self.bandwidth_, learnable=False, generator=generator)
        self.network_ = torch.nn.Sequential(scaler, layer)
        self.n_features_in_, self._n_features_out = bags.num_features, 2 * count
        return self

    def transform(self, X: BagsLike) -> Floats:
        """Return features of shape ``(B, 2m)``."""
        check_is_fitted(self)
        bags, network = (
            as_bags(X, list(getattr(self, "feature_names_in_", []))).detach(),
            self._on_device(self.network_),
        )
        if bags.num_features != self.n_features_in_:
            raise InputError(f"the bags have {bags.num_features} features, but those in fit had {self.n_features_in_}")
        features, done = np.empty((len(bags), self._n_features_out)), 0
        for block in bags.blocks():
            torch.from_numpy(features[done : done + len(block)]).copy_(network(block))
            done += len(block)
        return features


class PhaseFeatures(FourierFeatures):
    """Turns each bag into the 2m outputs of a :class:`~phasenet.PhaseLayer`. See :class:`FourierFeatures`."""

    _layer = PhaseLayer
