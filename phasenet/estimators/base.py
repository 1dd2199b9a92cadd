"""What the estimators share."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from phasenet.ops.bags import Bags, BagsLike
from phasenet.options import Seed, checked
from phasenet.schema import column_names
from phasenet.system.devices import choose_device

__all__ = ["OnBags", "RandomState", "frame_names", "seed_of"]

RandomState = int | np.random.RandomState | None


def seed_of(random_state: RandomState) -> int:
    """Turn any of scikit-learn's kinds of ``random_state`` into a seed."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    return checked("random_state", random_state, Seed)


def frame_names(X: BagsLike) -> list[str] | None:
    """Return the first bag's column names, if it is a data frame."""
    return None if isinstance(X, Bags) else column_names(next(iter(X), None))


class OnBags(BaseEstimator):
    """An estimator whose samples are bags, and which has an ``accelerator``."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _note_names(self, names: list[str] | None) -> None:
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _on_device(self, module: Any) -> Any:
        """Fitted modules are kept in main memory, so that a pickle loads on any machine."""
        device = choose_device(self.accelerator)
        return module if device.type == "cpu" else copy.deepcopy(module).to(device)
