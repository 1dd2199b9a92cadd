"""Where a model's training bags came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Integers
from phasenet.options import Options
from phasenet.tables.dataset import Subset

__all__ = ["Origin"]


def _hashes(bags: Bags | Subset) -> Integers:
    """Return a number for each bag that depends on its points, to float32's precision, and not on their order."""
    found = []
    for block in bags.blocks():
        bits = (block.points.float() + 0.0).nan_to_num(torch.inf).numpy(force=True).view(np.uint32)  # −0 becomes 0
        rows = bits @ (np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) | np.uint64(1))
        found.append(np.add.reduceat((rows ^ rows >> np.uint64(29)) ** 3, block.host_offsets[:-1]))
    return np.concatenate(found).view(np.int64)


@dataclass(frozen=True)
class Origin(Options):
    """What ``evaluate`` needs in order to score a model only on bags that it did not train on.

    Attributes:
        dataset: The options that load the data, or none if it was in memory.
        fingerprint: The data set's.
        test: The positions of the bags that were kept for testing.
        trained: A hash of each of the other bags. Format 1 has none.
        folds: If the run was scored by cross-validation instead, the number of folds.
        trainer: The run's ``max_epochs`` and ``patience``.
        chance: Whether the model did no better than chance on held-out bags.
    """

    dataset: Any = field(default_factory=dict)
    simulated: bool = False
    seed: int = 0
    fingerprint: str = ""
    test: Any = field(default_factory=list)
    trained: Any = None
    folds: int = 0
    trainer: Any = field(default_factory=dict)
    chance: bool = False

    @classmethod
    def trained_on(cls, bags: Subset, test: Subset | None, seed: int) -> "Origin":
        """Describe a fit to some of a data set's bags."""
        data, positions = bags.dataset, test.index.tolist() if test else []
        return cls(data.options, data.simulated, seed, data.fingerprint(), positions, torch.from_numpy(_hashes(bags)))

    def has_seen(self, bags: Bags) -> NDArray[np.bool_]:
        """Flag the bags that the model trained on, whatever their names are now."""
        return np.zeros(len(bags), bool) if self.trained is None else np.isin(_hashes(bags), self.trained.numpy())
