"""Training a network with Lightning."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from phasenet.datasets import Subset
from phasenet.errors import InputError
from phasenet.models import BagModel
from phasenet.models.storage import read_plain
from phasenet.training.callbacks import Checkpoints, Histograms, KeepBest, Progress
from phasenet.training.data import BagData
from phasenet.training.module import NetworkModule
from phasenet.training.options import TrainerOptions

__all__ = ["fit_network"]


@contextmanager
def _well_behaved_lightning() -> Iterator[None]:
    """Silence Lightning's banners and tips, and let Ctrl-C interrupt as usual instead of ending the process."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels, handler = [logger.level for logger in loggers], signal.getsignal(signal.SIGINT)
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"lightning\..*")
            yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, handler)
            raise error.__context__ from None
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def fit_network(
    model: BagModel, train: Subset, validation: Subset, options: TrainerOptions, seed: int, folder: Path | None
) -> dict[str, Any]:
    """Train a model whose scaling is fitted, and return the number of epochs run and the best of them.

    With a folder, checkpoints and TensorBoard's events go there, and training resumes from its last checkpoint.
    """
    model.core.initialise(model.scaler(train.sample_bags()), torch.Generator().manual_seed(seed))
    keeper = KeepBest(options.patience)
    callbacks: list[Callback] = [keeper, Progress()] if options.enable_progress_bar else [keeper]
    last = None
    if folder is not None:
        callbacks += [Histograms(validation.sample_bags(128)), Checkpoints(folder / "checkpoints", keeper)]
        if (folder / "checkpoints/last.ckpt").exists():
            last = folder / "checkpoints/last.ckpt"
            if (done := read_plain(last)["epoch"] + 1) > options.max_epochs:
                raise InputError(f"trainer.max_epochs is {options.max_epochs}, but this run has done {done} epochs")
    device = model.device
    data = BagData(model, train, validation, model.core.settings.batch_size, seed)
    with _well_behaved_lightning():
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            plugins=[LightningEnvironment()],  # one process, also inside a Slurm or MPI job
            max_epochs=options.max_epochs,
            callbacks=callbacks,
            logger=folder is not None and TensorBoardLogger(folder, name="", version="", default_hp_metric=False),
            enable_checkpointing=folder is not None,
            enable_progress_bar=options.enable_progress_bar,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            inference_mode=False,
        )
        trainer.fit(NetworkModule(model.train()), datamodule=data, ckpt_path=last, weights_only=True)
    model.to(device)
    return {"epochs": keeper.best["epochs_run"], "best_epoch": keeper.best["epoch"] + 1}
