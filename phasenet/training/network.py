"""Training a network with Lightning."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from phasenet.datasets import Parts
from phasenet.errors import PhasenetError
from phasenet.models import BagModel
from phasenet.models.core import Network
from phasenet.noise import training_levels, with_training_noise
from phasenet.training.callbacks import Checkpoints, Histograms, KeepBest, Progress
from phasenet.training.data import BagData
from phasenet.training.module import NetworkModule
from phasenet.training.options import TrainerOptions

__all__ = ["fit_network"]


_LOGGERS = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]


def _silence_lightning() -> None:
    for logger in _LOGGERS:
        logger.setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module=r"lightning\..*")
    # torch 2.11 has no other name for it.
    warnings.filterwarnings("ignore", message="`broadcast_buffers` is deprecated")


class _QuietDDP(DDPStrategy):
    def setup_environment(self) -> None:
        _silence_lightning()  # a spawned process starts afresh
        super().setup_environment()


@contextmanager
def _well_behaved_lightning() -> Iterator[None]:
    """Silence Lightning's banners and tips, and let Ctrl-C interrupt as usual instead of ending the process."""
    levels, handler = [logger.level for logger in _LOGGERS], signal.getsignal(signal.SIGINT)
    try:
        with warnings.catch_warnings():
            _silence_lightning()
            yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, handler)
            raise error.__context__ from None
        raise
    except torch.multiprocessing.ProcessRaisedException as error:  # another process's error arrives as text
        kind, _, message = str(error).strip().splitlines()[-1].partition(": ")
        if kind.startswith("phasenet.errors."):
            raise PhasenetError(message) from None
        raise
    finally:
        for logger, level in zip(_LOGGERS, levels, strict=True):
            logger.setLevel(level)


def _placement(options: TrainerOptions) -> dict[str, Any]:
    """Return the trainer's arguments that say which processes train."""
    if options.processes == 1:  # also inside a Slurm or MPI job
        return {"devices": 1, "plugins": [LightningEnvironment()]}
    # Lightning's usual launcher runs the whole command again in each process, which a sweep would not survive.
    launched = options.launched_rank is not None
    strategy = _QuietDDP(start_method="popen" if launched else "spawn", broadcast_buffers=False)
    plugins = [] if launched else [LightningEnvironment()]
    return {
        "devices": options.local_processes,
        "num_nodes": options.num_nodes,
        "strategy": strategy,
        "plugins": plugins,
    }


def fit_network(
    model: BagModel, parts: Parts, options: TrainerOptions, seed: int, folder: Path | None, resume: bool
) -> dict[str, Any]:
    """Train a model whose scaling is fitted, and return the number of epochs run and the best of them.

    With a folder, checkpoints and TensorBoard's events go there, and training can resume from its last checkpoint.
    """
    core, rng, sample = cast(Network, model.core), np.random.default_rng(seed), model.scaler(parts.train.sample_bags())
    if core.noise:
        sample = with_training_noise(sample, training_levels(core.noise, (len(sample),), rng), rng)
    core.initialise(sample, torch.Generator().manual_seed(seed))
    keeper = KeepBest(options.patience)
    callbacks: list[Callback] = [keeper, Progress()] if options.enable_progress_bar else [keeper]
    last = None
    if folder is not None:
        callbacks += [Histograms(parts.validation.sample_bags(128)), Checkpoints(folder / "checkpoints", keeper)]
        last = folder / "checkpoints/last.ckpt" if resume and (folder / "checkpoints/last.ckpt").exists() else None
    device = model.device
    module = NetworkModule(model.cpu().train())
    with _well_behaved_lightning():
        trainer = Trainer(
            accelerator=device.type,
            **_placement(options),
            use_distributed_sampler=False,
            max_epochs=options.max_epochs,
            callbacks=callbacks,
            logger=folder is not None and TensorBoardLogger(folder, name="", version="", default_hp_metric=False),
            enable_checkpointing=folder is not None,
            enable_progress_bar=options.enable_progress_bar,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            inference_mode=False,
        )
        data = BagData(model, parts.train, parts.validation, seed, options.processes)
        trainer.fit(module, datamodule=data, ckpt_path=last, weights_only=True)
    model.to(device)
    return dict(zip(("epochs", "best_epoch"), module.epochs.tolist(), strict=True))
