"""scikit-learn estimators. ``X`` is a list of ``(n_i, d)`` arrays, a ``(B, n, d)`` array, or ``Bags``."""

from phasenet.estimators.features import FourierFeatures, PhaseFeatures
from phasenet.estimators.predictors import BagClassifier, BagRegressor

__all__ = ["BagClassifier", "BagRegressor", "FourierFeatures", "PhaseFeatures"]
