"""Batches for Lightning, cut from packed bags without any work for each bag."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from phasenet.bags import BLOCK_VALUES, Bags
from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.training.source import Source

__all__ = ["BagData", "Round"]


@dataclass
class Round:
    """Several equal batches, end to end. Lightning's work for each of its steps would outweigh one small batch."""

    bags: Bags
    targets: Tensor
    batch_size: int

    def __iter__(self) -> Iterator[tuple[Bags, Tensor]]:
        for first in range(0, len(self.bags), self.batch_size):
            yield self.bags[first : first + self.batch_size], self.targets[first : first + self.batch_size]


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
        self.train, self.validation, self.seed = Source(train, model), Source(validation, model), seed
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
        return _Loader(len(self.validation.parts), lambda: map(self.validation.take, self.validation.parts))

    def transfer_batch_to_device(self, batch: object, device: torch.device, dataloader_idx: int) -> object:
        return batch  # it is there already
