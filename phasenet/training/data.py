"""Batches for Lightning, cut from packed bags without any work for each bag."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.errors import InputError
from phasenet.models import BagModel
from phasenet.models.core import Network
from phasenet.nn.noise import training_levels, with_training_noise
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import BLOCK_VALUES, Integers
from phasenet.training.source import Source

__all__ = ["BagData", "Batch", "Round", "balance"]


class Batch(NamedTuple):
    """This process's share of a batch's bags, which starts at row ``first``, and facts about the whole batch."""

    bags: Bags
    first: int
    targets: Tensor
    clean: Tensor


@dataclass
class Round:
    """Several equal batches. Lightning's work for each of its steps would outweigh one small batch.

    Attributes:
        bags: This process's shares of the batches, end to end.
        shares: For each batch, the first row of this process's share and the row after its last.
        facts: The bags' targets and flags for being clean, each with leading shape ``(batches, batch size)``.
    """

    bags: Bags
    shares: list[list[int]]
    facts: tuple[Tensor, Tensor]

    def __iter__(self) -> Iterator[Batch]:
        done = 0
        for (first, last), targets, clean in zip(self.shares, *self.facts, strict=True):
            yield Batch(self.bags[done : done + last - first], first, targets, clean)
            done += last - first


def balance(sizes: Integers, processes: int) -> Integers:
    """Give each bag of ``(batches, batch size)`` to a process: the largest first, to the one with the fewest points."""
    owners, loads, batches = np.empty_like(sizes), np.zeros((len(sizes), processes), np.int64), np.arange(len(sizes))
    for bags in np.argsort(-sizes, 1, kind="stable").T:
        owners[batches, bags] = idlest = loads.argmin(1)
        loads[batches, idlest] += sizes[batches, bags]
    return owners


@dataclass
class _Loader:
    length: int
    items: Callable[[], Iterator[object]]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[object]:
        return self.items()


class BagData(LightningDataModule):
    """Training bags in an order fixed by the seed and the epoch, so that a resumed run repeats an unbroken one.

    The batches are the same for any number of processes, which share out each one's points.
    """

    def __init__(self, model: BagModel, train: Subset, validation: Subset, seed: int, processes: int) -> None:
        super().__init__()
        core = cast(Network, model.core)
        self.model, self.subsets, self.seed, self.noise = model, (train, validation), seed, core.noise
        if min(len(train), len(validation)) < processes:
            raise InputError(f"too few bags for {processes} processes: each needs a training and a validation bag")
        # Equal batches, of at least the two bags that batch norm needs. The few bags left over differ by epoch.
        wanted = max(-(-len(train) // core.settings.batch_size), core.fewest_batches)
        self.batches = min(wanted, len(train) // max(2, processes))
        self.batch_size = len(train) // self.batches
        values = int(train.sizes.sum()) * train.width // processes
        self.rounds = min(self.batches, max(-(-self.batches // 64), -(-values // BLOCK_VALUES)))

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.rank, self.processes = self.trainer.global_rank, self.trainer.world_size
        self.train = Source(self.subsets[0], self.model)
        self.validation = Source(self.subsets[1][self.rank :: self.processes], self.model)  # each bag once, no padding

    def train_dataloader(self) -> _Loader:
        def rounds() -> Iterator[Round]:  # lazy, since Lightning asks for the iterator before it restores the epoch
            assert self.trainer is not None
            rng = np.random.default_rng([self.seed, self.trainer.current_epoch])
            order = rng.permutation(len(self.train.subset))[: self.batches * self.batch_size]
            for part in np.array_split(order.reshape(self.batches, -1), self.rounds):
                yield self._round(part, rng)

        return _Loader(self.rounds, rounds)

    def val_dataloader(self) -> _Loader:
        def blocks() -> Iterator[list[Bags]]:
            """Yield bags, then the same noisy copy in every epoch if training adds noise."""
            rng = np.random.default_rng(self.seed)
            for bags, _ in map(self.validation.take, self.validation.parts):
                noisy = (
                    [with_training_noise(bags, np.full(len(bags), self.noise / 2), self.model.encoder.noisy, rng)]
                    if self.noise
                    else []
                )
                yield [bags, *noisy]

        return _Loader(len(self.validation.parts), blocks)

    def transfer_batch_to_device(self, batch: object, device: torch.device, dataloader_idx: int) -> object:
        return batch  # it is there already

    def _round(self, batches: Integers, rng: np.random.Generator) -> Round:
        sizes, own = self.train.subset.sizes, np.ones(batches.shape, bool)
        if self.processes > 1:
            owners = balance(sizes[batches], self.processes)
            batches, own = (
                np.take_along_axis(batches, owners.argsort(1, kind="stable"), 1),
                np.sort(owners, 1) == self.rank,
            )
        levels = training_levels(self.noise, batches.shape, rng)
        bags = self.train.take(batches[own])[0]
        if self.noise:
            bags = with_training_noise(
                bags,
                levels[own],
                self.model.encoder.noisy,
                np.random.default_rng([int(rng.integers(2**63)), self.rank]),
            )
        clean, index = (torch.from_numpy(a).to(bags.device) for a in (levels == 0, batches))
        shares = np.stack([own.argmax(1), own.argmax(1) + own.sum(1)], 1).tolist()
        return Round(bags, shares, (self.train.targets[index], clean.float()))
