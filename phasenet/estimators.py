"""scikit-learn estimators. ``X`` is a list of ``(n_i, d)`` arrays, a ``(B, n, d)`` array, or ``Bags``."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from phasenet import run_folder
from phasenet.bags import Bags, BagsLike, as_bags, as_floats, sample_points
from phasenet.datasets import Dataset
from phasenet.datasets.splits import Share, hold_out
from phasenet.devices import choose_device
from phasenet.errors import InputError
from phasenet.frequencies import median_bandwidth
from phasenet.layers import FourierLayer, PhaseLayer
from phasenet.models import BagModel, model_settings, save
from phasenet.models.intervals import COVERAGE
from phasenet.models.scaling import InputScaler
from phasenet.options import Count, Fraction, Positive, Seed, checked
from phasenet.schema import Schema, column_names, default_names
from phasenet.training.fit import fit
from phasenet.training.options import TrainerOptions

__all__ = ["BagClassifier", "BagRegressor", "FourierFeatures", "PhaseFeatures"]

_T = TypeVar("_T")
RandomState = int | np.random.RandomState | None


def _with_arguments(estimator: type[_T]) -> type[_T]:
    """Show the shared constructor's arguments in an estimator's own help."""
    estimator.__doc__ = f"{estimator.__doc__}\n\n    {_BagEstimator.__doc__}"
    return estimator


def _seed(random_state: RandomState) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return checked("random_state", random_state, Seed)


def _set(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _frame_names(X: BagsLike) -> list[str] | None:
    return None if isinstance(X, Bags) else column_names(next(iter(X), None))


def _labels(values: ArrayLike, what: str, count: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the distinct values of a label for each bag, and each bag's position among them."""
    cells = np.asarray(values, object).ravel()
    if np.shape(values) not in ((count,), (count, 1)):
        raise InputError(f"{what} must have a value for each of the {count} bags, but has shape {np.shape(values)}")
    for bag, cell in enumerate(cells):
        if not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT"):
            raise InputError(f"{what} has no value for bag {bag}")
    return np.unique(np.array(cells.tolist()), return_inverse=True)


def _detached(X: BagsLike, names: Sequence[str] | None = None) -> Bags:
    bags = as_bags(X, names)
    return bags.with_points(bags.points.detach())


class _OnBags(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _on_device(self, module: Any) -> Any:
        """Fitted modules are kept in main memory, so that a pickle loads on any machine."""
        device = choose_device(self.accelerator)
        return module if device.type == "cpu" else copy.deepcopy(module).to(device)


class _BagEstimator(_OnBags):
    """Fits any of the models of ``python -m phasenet.train``.

    A setting left at ``None`` takes the model's default.

    Args:
        model: A name in ``configs/model``.
        noise: For ``robust``, the noise level to prepare for; 0 is none.
        num_frequencies: The number of frequencies m.
        settings: Any of the model's other settings, such as ``{"learning_rate": 0.001}``.
        max_epochs: The most epochs that a network trains for.
        patience: A network stops after this many epochs without a better validation loss.
        validation_fraction: The share of the bags held out for stopping and tuning.
        calibration_fraction: The share, up to 1,000 bags, held out for a regression's intervals; 0 gives none.
        absolute: The positions of features whose absolute value the model uses.
        feature_names: The columns' names, which ``phasenet.predict`` looks for in a file.
        accelerator: ``"auto"`` takes a GPU if there is one; or ``"cpu"`` or ``"cuda"``.
        random_state: Fixes the validation bags, the frequencies and the order of batches.
        verbose: Show a progress bar.
        log_dir: A folder for a network's checkpoints and TensorBoard events. Without one, nothing is written.

    Attributes:
        model_: The fitted :class:`~phasenet.models.BagModel`.
        chosen_: What was chosen on the validation bags.
    """

    def __init__(
        self,
        model: str = "robust",
        *,
        noise: float | None = None,
        num_frequencies: int | None = None,
        settings: Mapping[str, Any] | None = None,
        max_epochs: int | None = None,
        patience: int | None = None,
        validation_fraction: float = 0.15,
        calibration_fraction: float = 0.125,
        absolute: Sequence[int] = (),
        feature_names: Sequence[str] | None = None,
        accelerator: str = "auto",
        random_state: RandomState = None,
        verbose: bool = False,
        log_dir: str | Path | None = None,
    ) -> None:
        self.model = model
        self.noise = noise
        self.num_frequencies = num_frequencies
        self.settings = settings
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.calibration_fraction = calibration_fraction
        self.absolute = absolute
        self.feature_names = feature_names
        self.accelerator = accelerator
        self.random_state = random_state
        self.verbose = verbose
        self.log_dir = log_dir

    def _fit(self, X: BagsLike, labels: NDArray[np.float64], classes: list[str], groups: ArrayLike | None) -> Self:
        bags = _detached(X)
        if labels.ndim not in (1, 2) or len(labels) != len(bags) or not labels.size:
            raise InputError(
                f"y must have a label or a row for each of the {len(bags)} bags, but has shape {labels.shape}"
            )
        if not np.isfinite(labels).all():
            raise InputError(f"the label of bag {np.argwhere(~np.isfinite(labels))[0, 0]} is not finite")
        changes = _set(noise=self.noise, num_frequencies=self.num_frequencies)
        settings, seed = model_settings(self.model, **{**(self.settings or {}), **changes}), _seed(self.random_state)
        limits = _set(max_epochs=self.max_epochs, patience=self.patience)
        options = TrainerOptions.of(accelerator=self.accelerator, enable_progress_bar=bool(self.verbose), **limits)
        schema = self._schema(
            bags.num_features,
            _frame_names(X),
            ["y"] if labels.ndim == 1 else [f"y{i}" for i in range(labels.shape[1])],
            classes,
        )
        dataset = Dataset(
            "arrays",
            schema,
            bags,
            labels.reshape(len(bags), -1),
            [],
            None if groups is None else _labels(groups, "groups", len(bags))[1],
        )
        validation = checked("validation_fraction", self.validation_fraction, Fraction)
        parts = hold_out(
            dataset.everything(), validation, checked("calibration_fraction", self.calibration_fraction, Share), seed
        )
        folder = None if self.log_dir is None else Path(self.log_dir)
        if folder is not None:
            run_folder.set_aside(folder)
        fitted = fit(settings, parts, options, seed, folder)
        self.model_, self.chosen_, self.n_features_in_ = fitted.model.cpu(), fitted.chosen, bags.num_features
        return self

    def _fitted(self) -> BagModel:
        check_is_fitted(self, "model_")
        return self._on_device(self.model_)

    def save(self, path: str | Path) -> None:
        """Write a ``model.pt`` for :func:`phasenet.load` and the commands. Unlike a pickle, later versions read it."""
        save(self._fitted(), path)

    def _schema(self, count: int, found: list[str] | None, targets: list[str], classes: list[str]) -> Schema:
        names = checked("feature_names", self.feature_names, list[str] | None) or found or default_names(count)
        if len(set(names)) != len(names) or len(names) != count:
            raise InputError(f"feature_names must be {count} different names, but got {names}")
        absolute = checked("absolute", self.absolute, list[int])
        if not all(0 <= position < count for position in absolute):
            raise InputError(f"absolute must hold positions from 0 to {count - 1}, but got {absolute}")
        return Schema(names, targets, absolute=[names[position] for position in absolute], classes=classes)


@_with_arguments
class BagRegressor(RegressorMixin, _BagEstimator):
    """Predicts a number, or several, for each bag.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y = rng.uniform(1, 3, 200)
        >>> X = [rng.exponential(scale, (100, 1)) for scale in y]
        >>> BagRegressor("plrr", random_state=0).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.7
        True
    """

    def fit(self, X: BagsLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to labels of shape ``(B,)`` or ``(B, T)``. Bags with one value of ``groups`` stay together."""
        labels = as_floats(y, "y").double().numpy(force=True)
        self._label_shape = labels.shape[1:]
        return self._fit(X, labels, [], groups)

    def predict(self, X: BagsLike) -> NDArray[np.float64]:
        """Predict each bag's label, in the shape that ``y`` had."""
        return self._fitted().predict(X).reshape(-1, *self._label_shape)

    def predict_interval(
        self, X: BagsLike, coverage: float = COVERAGE
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return lower and upper bounds that hold the label of that share of bags like the training bags."""
        lower, upper = self._fitted().predict_interval(X, coverage)
        return lower.reshape(-1, *self._label_shape), upper.reshape(-1, *self._label_shape)


@_with_arguments
class BagClassifier(ClassifierMixin, _BagEstimator):
    """Predicts each bag's class, of two or more.

    Attributes:
        classes_: The labels, in the order of :meth:`predict_proba`'s columns.
    """

    def fit(self, X: BagsLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to a number or a name for each bag. Bags with one value of ``groups`` stay together."""
        self.classes_, numbers = _labels(y, "y", len(X))
        if self.classes_.dtype.kind == "f" and (self.classes_ % 1).any():
            raise InputError("y holds continuous values, not classes: use BagRegressor")
        return self._fit(X, numbers.astype(float), [str(name) for name in self.classes_], groups)

    def predict_proba(self, X: BagsLike) -> NDArray[np.float64]:
        """Return each bag's probability of each class."""
        return self._fitted().predict_proba(X)

    def predict(self, X: BagsLike) -> NDArray[Any]:
        """Return each bag's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class FourierFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _OnBags):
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
        bags, count = _detached(X), checked("num_frequencies", self.num_frequencies, Count)
        points, scaler = sample_points(bags, np.arange(len(bags))), InputScaler([False] * bags.num_features)
        scaler.fit(points, scale=self.standardize)
        bandwidth = median_bandwidth(scaler.standardise(points)) if self.bandwidth == "median" else self.bandwidth
        self._names = _frame_names(X)
        self.bandwidth_ = checked("bandwidth", bandwidth, Positive)
        generator = torch.Generator().manual_seed(_seed(self.random_state))
        layer = self._layer(bags.num_features, count, self.bandwidth_, learnable=False, generator=generator)
        self.network_, self.n_features_in_, self._n_features_out = (
            torch.nn.Sequential(scaler, layer),
            bags.num_features,
            2 * count,
        )
        return self

    def transform(self, X: BagsLike) -> NDArray[np.float64]:
        """Return features of shape ``(B, 2m)``."""
        check_is_fitted(self)
        bags, network = _detached(X, self._names), self._on_device(self.network_)
        if bags.num_features != self.n_features_in_:
            raise InputError(f"the bags have {bags.num_features} features, but those in fit had {self.n_features_in_}")
        return np.concatenate([network(block).numpy(force=True) for block in bags.blocks()], dtype=np.float64)


class PhaseFeatures(FourierFeatures):
    """Turns each bag into the 2m outputs of a :class:`~phasenet.PhaseLayer`. See :class:`FourierFeatures`."""

    _layer = PhaseLayer
