"""The regressor and the classifier."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from phasenet.datasets.splits import assigned_parts, hold_out
from phasenet.errors import InputError
from phasenet.estimators.base import OnBags, RandomState, frame_names, seed_of
from phasenet.estimators.inputs import distinct, labels_of, read_for_fit, target_names
from phasenet.models import BagModel, Origin, model_settings, save
from phasenet.models.intervals import COVERAGE
from phasenet.ops.tensors import Floats, as_floats, on_host, refuse_masked
from phasenet.options import Fraction, Share, checked
from phasenet.schema import Schema
from phasenet.system.folders import claim
from phasenet.tables.dataset import Dataset
from phasenet.tables.impostors import refuse_suspect_labels
from phasenet.tables.reader import is_table, read
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

__all__ = ["BagClassifier", "BagRegressor"]

_T = TypeVar("_T")


def _with_arguments(estimator: type[_T]) -> type[_T]:
    """Show the shared constructor's arguments in an estimator's own help."""
    estimator.__doc__ = f"{estimator.__doc__}\n\n    {_BagEstimator.__doc__}"
    return estimator


def _set(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class _BagEstimator(OnBags):
    """Fits any of the models of ``python -m phasenet.train``.

    ``X`` holds bags as arrays or data frames, or is a data set, or a path or data frame with a row for each point.
    Those last two kinds can bring their own labels. A setting left at ``None`` takes the model's default.

    Args:
        model: A name in ``configs/model``.
        noise: For all but the ridge models, the noise level to prepare for; 0 is none.
        num_frequencies: The number of frequencies m.
        settings: Any of the model's other settings, such as ``{"learning_rate": 0.001}``.
        max_epochs: The most epochs that a network trains for.
        patience: A network stops after this many epochs without a better validation loss.
        validation_fraction: The share of the bags held out for stopping and tuning.
        calibration_fraction: The share, up to 1,000 bags, held out for a regression's intervals; 0 gives none.
            ``auto`` needs none, and holds the validation bags out of its network alone.
        absolute: The names or positions of features whose absolute value the model uses.
        weight: Likewise, the column that holds each point's weight.
        errors: For some features, the column that holds the standard deviation of their values.
        covariates: The columns that belong to a bag as a whole.
        categorical: The columns that hold names or codes.
        missing: Numbers that stand for a missing value, as NaN does.
        feature_names: The features' columns, in a table that is fitted to and in those that the model reads later.
        bag: Likewise, the column that says which bag a row is in.
        target: Likewise, the label's column, or a list of them.
        accelerator: ``"auto"`` takes a GPU if there is one; or ``"cpu"`` or ``"cuda"``.
        random_state: Fixes the validation bags, the frequencies and the order of batches.
        verbose: Show a progress bar.
        log_dir: A folder for a network's checkpoints and TensorBoard events. Without one, nothing is written.

    Attributes:
        model_: The fitted :class:`~phasenet.models.BagModel`.
        chosen_: What the fit chose.
        feature_names_in_: The features' names, if ``X`` had any.
    """

    __metadata_request__fit: ClassVar = {"groups": True}  # a splitter's groups reach fit too, if routing is on

    def __init__(
        self,
        model: str = "auto",
        *,
        noise: float | None = None,
        num_frequencies: int | None = None,
        settings: Mapping[str, Any] | None = None,
        max_epochs: int | None = None,
        patience: int | None = None,
        validation_fraction: float = 0.15,
        calibration_fraction: float = 0.125,
        absolute: Sequence[int | str] = (),
        weight: int | str | None = None,
        errors: Mapping[Any, int | str] | None = None,
        covariates: Sequence[int | str] = (),
        categorical: Sequence[int | str] = (),
        missing: Sequence[float] = (),
        feature_names: Sequence[str] | None = None,
        bag: str | None = "bag",
        target: str | Sequence[str] | None = None,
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
        self.weight = weight
        self.errors = errors
        self.covariates = covariates
        self.categorical = categorical
        self.missing = missing
        self.feature_names = feature_names
        self.bag = bag
        self.target = target
        self.accelerator = accelerator
        self.random_state = random_state
        self.verbose = verbose
        self.log_dir = log_dir

    def score(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return R², or the accuracy for classes. Without ``y``, the labels are those that ``X`` brings."""
        if y is None:
            X = read(X, replace(self._fitted().schema, group=None, split=None))
            y = labels_of(X)
        predicted = self.predict(X)
        if self._task == "classification":
            names, numbers = distinct(y, "y", len(predicted))
            y = names[numbers]
        refuse_masked(y, "y")
        refuse_masked(sample_weight, "sample_weight")
        return self._metric(on_host(y), predicted, sample_weight=on_host(sample_weight))

    def _read(self, X: Any, y: Any) -> tuple[Dataset, Any]:
        """Return the bags with their columns' roles, and their labels as they were given or read."""
        features = checked("feature_names", self.feature_names, list[str] | None)
        roles = Schema(
            features,
            checked("target", self.target, list[str] | None) or [],
            checked("bag", self.bag, str | None),
            gaps=None,
            missing=checked("missing", self.missing, list[float]),
            task=self._task,
        )
        given = {role: getattr(self, role) for role in ("absolute", "weight", "errors", "covariates", "categorical")}
        dataset = read_for_fit(X, roles, given, labelled=y is None)
        self._note_names(dataset.schema.names if isinstance(X, Dataset) or is_table(X) or frame_names(X) else None)
        return dataset, labels_of(dataset) if y is None else y

    def _fit(self, dataset: Dataset, y: Any, labels: Floats, classes: list[str], groups: ArrayLike | None) -> Self:
        count = len(dataset.bags)
        if labels.ndim not in (1, 2) or len(labels) != count or not labels.size:
            raise InputError(f"y must have a label or a row for each of the {count} bags, but has shape {labels.shape}")
        if not np.isfinite(labels).all():
            raise InputError(f"the label of bag {np.argwhere(~np.isfinite(labels))[0, 0]} is not finite")
        changes = _set(noise=self.noise, num_frequencies=self.num_frequencies)
        settings, seed = model_settings(self.model, **{**(self.settings or {}), **changes}), seed_of(self.random_state)
        limits = _set(max_epochs=self.max_epochs, patience=self.patience)
        options = TrainerOptions.of(accelerator=self.accelerator, enable_progress_bar=bool(self.verbose), **limits)
        names = target_names(dataset.schema.targets, y, labels)
        dataset = replace(
            dataset,
            schema=replace(dataset.schema, targets=names, task=self._task, classes=classes),
            targets=labels.reshape(count, -1),
            groups=dataset.groups if groups is None else distinct(groups, "groups", count)[1],
        )
        refuse_suspect_labels(dataset)
        given = assigned_parts(dataset)
        validation = given.get("validation") or checked("validation_fraction", self.validation_fraction, Fraction)
        calibration = checked("calibration_fraction", self.calibration_fraction, Share)
        folder = None if self.log_dir is None else Path(self.log_dir)
        parts = hold_out(given["train"], validation, calibration, seed)
        with nullcontext() if folder is None else claim(folder, "train"):
            fitted = fit(settings, Job(parts, options, seed, folder))
        fitted.model.origin = replace(Origin.trained_on(parts.fitting, given.get("test"), seed), chance=fitted.chance)
        self.model_, self.chosen_, self.n_features_in_ = fitted.model.cpu(), fitted.chosen, dataset.bags.num_features
        return self

    def _fitted(self) -> BagModel:
        check_is_fitted(self, "model_")
        return self._on_device(self.model_)

    def novelty(self, X: Any) -> Floats:
        """Return each bag's p-value for being like the training bags. Below 0.01, do not rely on its prediction."""
        return self._fitted().novelty(X)

    def explain(self, X: Any) -> list[NDArray[np.float32]]:
        """Return, for each bag, every point's influence on each target or class's probability: shape ``(points, k)``.

        Leave out a few points, and the prediction falls by about the sum of their influences.
        """
        return self._fitted().explain(X)

    def save(self, path: str | Path) -> None:
        """Write a ``model.pt`` for :func:`phasenet.load` and the commands. Unlike a pickle, later versions read it."""
        save(self._fitted(), path)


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

    _task, _metric = "regression", staticmethod(r2_score)
    score = _BagEstimator.score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Fit to labels of shape ``(B,)`` or ``(B, T)``. Bags with one value of ``groups`` stay together."""
        dataset, y = self._read(X, y)
        refuse_masked(y, "y")
        labels = as_floats(y, "y").double().numpy(force=True)
        self._label_shape = labels.shape[1:]
        return self._fit(dataset, y, labels, [], groups)

    def predict(self, X: Any) -> Floats:
        """Predict each bag's label, in the shape that ``y`` had."""
        return self._fitted().predict(X).reshape(-1, *self._label_shape)

    def predict_interval(self, X: Any, coverage: float = COVERAGE) -> tuple[Floats, Floats]:
        """Return lower and upper bounds that hold the label of that share of bags like the training bags."""
        lower, upper = self._fitted().predict_interval(X, coverage)
        return lower.reshape(-1, *self._label_shape), upper.reshape(-1, *self._label_shape)


@_with_arguments
class BagClassifier(ClassifierMixin, _BagEstimator):
    """Predicts each bag's class, of two or more.

    Attributes:
        classes_: The labels, in the order of :meth:`predict_proba`'s columns.
    """

    _task, _metric = "classification", staticmethod(accuracy_score)
    score = _BagEstimator.score

    def fit(self, X: Any, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Fit to a number or a name for each bag. Bags with one value of ``groups`` stay together."""
        dataset, y = self._read(X, y)
        self.classes_, numbers = distinct(y, "y", len(dataset.bags))
        if self.classes_.dtype.kind == "f" and (self.classes_ % 1).any():
            raise InputError("y holds continuous values, not classes: use BagRegressor")
        return self._fit(dataset, y, numbers.astype(float), [str(name) for name in self.classes_], groups)

    def predict_proba(self, X: Any) -> Floats:
        """Return each bag's probability of each class."""
        return self._fitted().predict_proba(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each bag's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
