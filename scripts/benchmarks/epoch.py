"""An epoch of phase_net beside the same network and batches in eager PyTorch under stock Lightning."""

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from lightning import LightningModule, Trainer
from shared_data import SIMULATED, simulated_split
from timing import print_header, print_row
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.kernels import dense, keops, packed
from phasenet.datasets import Split
from phasenet.models import model_settings
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

FREQUENCIES, BATCH = 256, model_settings("phase_net").batch_size


class Ordinary(LightningModule):
    def __init__(self, features: int, cf: Callable[..., Tensor]) -> None:
        super().__init__()
        self.cf = cf
        self.w = nn.Parameter(torch.randn(FREQUENCIES, features) / (1.5 * features**0.5))
        self.head = nn.Sequential(nn.BatchNorm1d(2 * FREQUENCIES, affine=False), nn.Linear(2 * FREQUENCIES, 1))

    def loss(self, batch: list[Tensor], name: str) -> Tensor:
        *inputs, y = batch
        cf = self.cf(*inputs, self.w)
        phases = cf * torch.rsqrt(cf.square().sum(-1, keepdim=True) + 1e-12)
        loss = nn.functional.mse_loss(self.head(phases.flatten(1) / FREQUENCIES**0.5), y)
        self.log(name, loss, batch_size=len(y))
        return loss

    def training_step(self, batch: list[Tensor], _: int) -> Tensor:
        return self.loss(batch, "train")

    def validation_step(self, batch: list[Tensor], _: int) -> None:
        self.loss(batch, "validation")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.002, weight_decay=1e-4)


def pack(items: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
    bags, y = zip(*items, strict=True)
    sizes = torch.tensor([len(bag) for bag in bags])
    return [torch.cat(bags), torch.repeat_interleave(sizes), sizes, torch.stack(y)]


def ordinary(split: Split, device: str, cf: Callable[..., Tensor], epochs: int) -> None:
    spread, mean = torch.std_mean(split.train.sample_points(), 0)
    loaders = []
    for part in (split.train, split.validation):
        y = torch.from_numpy((part.targets - split.train.targets.mean()) / split.train.targets.std()).float()
        items = list(zip([((bag - mean) / spread).float() for bag in part.gather()], y, strict=True))
        loaders.append(
            DataLoader(items, BATCH, shuffle=part is split.train, collate_fn=pack if np.ptp(part.sizes) else None)
        )
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    Trainer(accelerator=device, devices=1, max_epochs=epochs, num_sanity_val_steps=0, **quiet).fit(
        Ordinary(len(mean), cf), *loaders
    )


def ours(split: Split, device: str, epochs: int) -> None:
    options = TrainerOptions.of(accelerator=device, max_epochs=epochs, patience=epochs, enable_progress_bar=False)
    fit(model_settings("phase_net", num_frequencies=FREQUENCIES), Job(split, options, 0))


def epoch_seconds(train: Callable[[int], None], epochs: int) -> float:
    """Return what one more epoch, with its validation, adds to a fit."""
    times = []
    for count in (1, 1 + epochs):
        start = time.perf_counter()
        train(count)
        times.append(time.perf_counter() - start)
    return (times[1] - times[0]) / epochs


def measure(split: Split, device: str, peers: list[str], epochs: int = 8) -> dict[str, float]:
    """Return the seconds for our epoch, and for the ordinary one with each peer's characteristic function."""
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    eager = packed if np.ptp(split.train.sizes) else dense
    functions = {"eager": eager, "compile": torch.compile(eager, dynamic=True), "KeOps": keops}
    runners = {"ours": (partial(ours, split, device), 4 * epochs)}
    runners |= {name: (partial(ordinary, split, device, functions[name]), epochs) for name in peers}
    for runner, _ in runners.values():
        runner(1)
    times = np.median([[epoch_seconds(*item) for item in runners.values()] for _ in range(3)], 0)
    return dict(zip(runners, times.tolist(), strict=True))


def main(arguments: argparse.Namespace) -> None:
    print_header(f"epoch of phase_net, {FREQUENCIES} frequencies, batches of {BATCH}", "ms", "stock Lightning", "ratio")
    for name in SIMULATED:
        own, theirs = measure(simulated_split(arguments.data, name), arguments.device, ["eager"]).values()
        print_row([name, own * 1e3, theirs * 1e3, theirs / own])
