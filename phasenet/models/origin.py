"""Where a model's training bags came from."""

from dataclasses import dataclass, field
from typing import Any

from phasenet.options import Options
from phasenet.tables.dataset import Dataset, Subset

__all__ = ["Origin"]


@dataclass(frozen=True)
class Origin(Options):
    """What ``evaluate`` needs to find a run's test bags again.

    Attributes:
        dataset: The options that load the data, or none if it was in memory.
        fingerprint: The data set's.
        test: The positions of the bags that were kept for testing.
    """

    dataset: Any = field(default_factory=dict)
    simulated: bool = False
    seed: int = 0
    fingerprint: str = ""
    test: Any = field(default_factory=list)

    @classmethod
    def trained_on(cls, dataset: Dataset, test: Subset | None, seed: int) -> "Origin":
        """Describe a fit to all of a data set but its test bags."""
        return cls(dataset.options, dataset.simulated, seed, dataset.fingerprint(), test.index.tolist() if test else [])
