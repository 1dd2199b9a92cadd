"""A model's training or validation bags, ready for its core."""

from functools import cached_property

import torch
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.ops.bags import BLOCK_BAGS, Bags
from phasenet.ops.tensors import BLOCK_VALUES, Integers, runs

__all__ = ["Source"]

RESIDENT_BYTES = 2**28  # of standardised points kept in main memory; a GPU keeps up to a quarter of its free memory


class Source:
    """Standardised bags on the model's device: prepared once if they fit there, and otherwise whenever needed.

    Attributes:
        parts: Slices that cover the bags, each small enough to :meth:`take` at once.
    """

    def __init__(self, subset: Subset, model: BagModel) -> None:
        self.subset, self.model = subset, model
        self.parts = list(runs(subset.sizes, BLOCK_BAGS, BLOCK_VALUES // subset.width))

    @cached_property
    def _resident(self) -> Bags | None:
        device = self.model.device
        room = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else RESIDENT_BYTES
        if 4 * self.subset.width * self.subset.sizes.sum() > room:
            return None
        return Bags.joined([self.model.encoder(block) for block in self.subset.blocks()])

    @cached_property
    def targets(self) -> Tensor:
        """All the targets, as the core should give them."""
        return self.model.labels.encode(self.subset.targets)

    def take(self, chosen: Integers | slice) -> tuple[Bags, Tensor]:
        """Return some of the bags, and their standardised targets."""
        bags = self.model.encoder(self.subset[chosen].gather()) if self._resident is None else self._resident[chosen]
        return bags, self.targets[chosen if isinstance(chosen, slice) else torch.from_numpy(chosen)]
