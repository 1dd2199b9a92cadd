"""What a model says of some bags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasenet.ops.tensors import Floats
from phasenet.schema import Schema

__all__ = ["Prediction"]


@dataclass(frozen=True)
class Prediction:
    """Predictions in the labels' own units. Leading axes, such as a noise sweep's, come before the bags'.

    Attributes:
        values: Each target's value, or each class's probability, shape ``(..., B, outputs)``.
        bounds: If there are intervals, their lower bounds stacked on their upper ones, shape ``(2, ..., B, T)``.
        novelty: Each bag's p-value for being like the training bags, shape ``(..., B)``, if it was checked.
    """

    schema: Schema
    values: Floats
    bounds: Floats | None = None
    novelty: Floats | None = None

    @property
    def labels(self) -> NDArray[Any]:
        """Each bag's likeliest class or its number, or a row of numbers if there are several targets."""
        if self.schema.classes:
            return np.array(self.schema.classes)[self.values.argmax(-1)]
        return self.values if len(self.schema.targets) > 1 else self.values[..., 0]

    def __getitem__(self, key: Any) -> "Prediction":
        bounds = None if self.bounds is None else self.bounds[:, key]
        return Prediction(self.schema, self.values[key], bounds, None if self.novelty is None else self.novelty[key])

    @classmethod
    def joined(cls, parts: list["Prediction"]) -> "Prediction":
        """Put several lots of bags one after another. They have intervals, or novelty, if all of them do."""

        def join(name: str, axis: int) -> Any:
            found = [getattr(part, name) for part in parts]
            return None if any(own is None for own in found) else np.concatenate(found, axis)

        return cls(parts[0].schema, join("values", -2), join("bounds", -2), join("novelty", -1))
