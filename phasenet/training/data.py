"""Batches for Lightning, cut from packed bags without any work for each bag."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from lightning import LightningDataModule
from numpy.typing import NDArray
from torch import Tensor

from phasenet.bags import BLOCK_VALUES, Bags, runs
from phasenet.datasets import Subset
from phasenet.models import BagModel

__all__ = ["BagData", "Round"]

RESIDENT_BYTES = 2**28  # of standardised points kept in main memory; a GPU keeps up to a quarter of its free memory


@dataclass
class Round:
    """Several equal batches, end to end. Lightning's work for each of its steps would outweigh one small batch."""

    bags: Bags
    targets: Tensor
    batch_size: int

    def __iter__(self) -> Iterator[tuple[Bags, Tensor]]:
        for first in range(0, len(self.bags), self.batch_size):
            yield self.bags[first : first + self.batch_size], self.targets[first : first + self.batch_size]


class _Source:
    """Standardised bags on the model's device: prepared once if they fit there, and otherwise whenever needed."""

    def __init__(self, subset: Subset, model: BagModel) -> None:
        self.subset, self.model = subset, model
        self.features = subset.dataset.bags.num_features

    @cached_property
    def _resident(self) -> Bags | None:
        device = self.model.device
        room = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else RESIDENT_BYTES
        if 4 * self.features * self.subset.sizes.sum() > room:
            return None
        points = torch.cat([self.model.scaler(block).points for block in self.subset.blocks()])
        return Bags.from_sizes(points, self.subset.sizes)

    @cached_property
    def _targets(self) -> Tensor:
        return self.model.encode(self.subset.targets)

    def take(self, chosen: NDArray[np.int64] | slice) -> tuple[Bags, Tensor]:
        bags = self.model.scaler(self.subset[chosen].gather()) if self._resident is None else self._resident[chosen]
        return bags, self._targets[chosen if isinstance(chosen, slice) else torch.from_numpy(chosen)]


@dataclass
class _Loader:
    length: int
    items: Callable[[], Iterator[object]]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[object]:
        return self.items()


class BagData(LightningDataModule):
    """Training bags in an order fixed by the seed and the epoch, so that a resumed run repeats an unbroken one."""

    def __init__(self, model: BagModel, train: Subset, validation: Subset, batch_size: int, seed: int) -> None:
        super().__init__()
        self.train, self.validation, self.seed = _Source(train, model), _Source(validation, model), seed
        # Equal batches, of at least the two bags that batch norm needs. The few bags left over differ by epoch.
        self.batches = min(-(-len(train) // batch_size), len(train) // 2)
        self.batch_size = len(train) // self.batches
        values = int(train.sizes.sum()) * self.train.features
        self.rounds = min(self.batches, max(-(-self.batches // 64), -(-values // BLOCK_VALUES)))

    def train_dataloader(self) -> _Loader:
        def rounds() -> Iterator[Round]:
            assert self.trainer is not None
            order = np.random.default_rng([self.seed, self.trainer.current_epoch]).permutation(len(self.train.subset))
            batches = order[: self.batches * self.batch_size].reshape(self.batches, -1)
            for part in np.array_split(batches, self.rounds):
                yield Round(*self.train.take(part.ravel()), self.batch_size)

        return _Loader(self.rounds, rounds)

    def val_dataloader(self) -> _Loader:
        parts = list(runs(self.validation.subset.sizes, 4096, BLOCK_VALUES // self.validation.features))
        return _Loader(len(parts), lambda: map(self.validation.take, parts))

    def transfer_batch_to_device(self, batch: object, device: torch.device, dataloader_idx: int) -> object:
        return batch  # it is there already
