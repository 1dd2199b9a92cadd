"""The regressor and the classifier."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)
from sklearn.utils.validation import check_is_fitted

from phasenet import run_folder
from phasenet.bags import BagsLike, as_bags
from phasenet.datasets import Dataset
from phasenet.datasets.splits import Share, hold_out
from phasenet.errors import InputError
from phasenet.estimators.base import OnBags, RandomState, frame_names, seed_of
from phasenet.models import BagModel, model_settings, save
from phasenet.models.intervals import COVERAGE
from phasenet.options import Fraction, checked
from phasenet.schema import Schema, default_names
from phasenet.tensors import Floats, Integers, as_floats
from phasenet.training.fit import fit
from phasenet.training.options import TrainerOptions

__all__ = ["BagClassifier", "BagRegressor"]

_T = TypeVar("_T")


def _with_arguments(estimator: type[_T]) -> type[_T]:
    """Show the shared constructor's arguments in an estimator's own help."""
    estimator.__doc__ = f"{estimator.__doc__}\n\n    {_BagEstimator.__doc__}"
    return estimator


def _set(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _labels(values: ArrayLike, what: str, count: int) -> tuple[NDArray[Any], Integers]:
    """Return the distinct values of a label for each bag, and each bag's position among them."""
    cells = np.asarray(values, object).ravel()
    if np.shape(values) not in ((count,), (count, 1)):
        raise InputError(f"{what} must have a value for each of the {count} bags, but has shape {np.shape(values)}")
    for bag, cell in enumerate(cells):
        if not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT"):
            raise InputError(f"{what} has no value for bag {bag}")
    return np.unique(np.array(cells.tolist()), return_inverse=True)


class _BagEstimator(OnBags):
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
        absolute: The names or positions of features whose absolute value the model uses.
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
        absolute: Sequence[int | str] = (),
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

    def _fit(self, X: BagsLike, labels: Floats, classes: list[str], groups: ArrayLike | None) -> Self:
        bags = as_bags(X).detach()
        if labels.ndim not in (1, 2) or len(labels) != len(bags) or not labels.size:
            raise InputError(
                f"y must have a label or a row for each of the {len(bags)} bags, but has shape {labels.shape}"
            )
        if not np.isfinite(labels).all():
            raise InputError(f"the label of bag {np.argwhere(~np.isfinite(labels))[0, 0]} is not finite")
        changes = _set(noise=self.noise, num_frequencies=self.num_frequencies)
        settings, seed = model_settings(self.model, **{**(self.settings or {}), **changes}), seed_of(self.random_state)
        limits = _set(max_epochs=self.max_epochs, patience=self.patience)
        options = TrainerOptions.of(accelerator=self.accelerator, enable_progress_bar=bool(self.verbose), **limits)
        targets = ["y"] if labels.ndim == 1 else [f"y{i}" for i in range(labels.shape[1])]
        schema = self._schema(bags.num_features, frame_names(X), targets, classes)
        numbers = None if groups is None else _labels(groups, "groups", len(bags))[1]
        dataset = Dataset("arrays", schema, bags, labels.reshape(len(bags), -1), [], numbers)
        validation = checked("validation_fraction", self.validation_fraction, Fraction)
        calibration = checked("calibration_fraction", self.calibration_fraction, Share)
        parts = hold_out(dataset.everything(), validation, calibration, seed)
        folder = None if self.log_dir is None else Path(self.log_dir)
        if folder is not None:
            run_folder.claim(folder, "train")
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
        absolute = []
        for feature in checked("absolute", self.absolute, list[Any]):
            if not isinstance(feature, str) and not 0 <= checked("absolute", feature, int) < count:
                raise InputError(f"absolute must hold names, or positions from 0 to {count - 1}, but got {feature}")
            absolute.append(feature if isinstance(feature, str) else names[feature])
        return Schema(names, targets, absolute=absolute, classes=classes)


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

    def predict(self, X: BagsLike) -> Floats:
        """Predict each bag's label, in the shape that ``y`` had."""
        return self._fitted().predict(X).reshape(-1, *self._label_shape)

    def predict_interval(self, X: BagsLike, coverage: float = COVERAGE) -> tuple[Floats, Floats]:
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

    def predict_proba(self, X: BagsLike) -> Floats:
        """Return each bag's probability of each class."""
        return self._fitted().predict_proba(X)

    def predict(self, X: BagsLike) -> NDArray[Any]:
        """Return each bag's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
