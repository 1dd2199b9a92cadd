"""What happens around the epochs: early stopping, checkpoints, histograms, signals and the progress bar."""

import math
import signal
import threading
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from tqdm.auto import tqdm

from phasenet.models.storage import checksummed
from phasenet.ops.bags import Bags
from phasenet.system.files import atomic

__all__ = ["Checkpoints", "Histograms", "KeepBest", "Progress", "UsualTermination"]


class KeepBest(Callback):
    """Stops once the validation loss has not improved for ``patience`` epochs, and ends on the best weights.

    They are kept in memory, since estimators write no files, and in each checkpoint, so that one resumes a run.
    """

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.best: dict[str, Any] = {"loss": math.inf, "epoch": -1, "state": {}, "epochs_run": 0}

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop = self.best["epochs_run"] - self.best["epoch"] > self.patience

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self.best["epochs_run"] = trainer.current_epoch + 1
        if module.scores["validation/loss"] < self.best["loss"]:
            state = {name: tensor.clone() for name, tensor in module.model.state_dict().items()}
            self.best.update(loss=module.scores["validation/loss"], epoch=trainer.current_epoch, state=state)
        self.on_fit_start(trainer, module)

    def on_fit_end(self, trainer: Trainer, module: Any) -> None:
        module.model.load_state_dict(self.best["state"])
        module.epochs.copy_(torch.tensor([self.best["epochs_run"], self.best["epoch"] + 1]))

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict


class Checkpoints(Checkpoint):
    """Writes the state to resume from after an epoch, at most once a second, and after the last one."""

    def __init__(self, path: Path) -> None:
        self.path, self.due = path, 0.0

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.strategy.broadcast(time.monotonic() >= self.due) or last:
            # Every process has to take part, and only the first one writes.
            with atomic(self.path) if trainer.is_global_zero else nullcontext(self.path) as path, checksummed():
                trainer.save_checkpoint(path, weights_only=False)
            self.due = time.monotonic() + 1


class UsualTermination(Callback):
    """Gives SIGTERM back its handler. Lightning's own ends the process with status 0, as if all had gone well."""

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if self.handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)


class Histograms(Callback):
    """Logs the frequencies, and the amplitudes |φ| of some validation bags, about twenty times in a run."""

    def __init__(self, bags: Bags) -> None:
        self.bags = bags

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero and trainer.current_epoch % math.ceil((trainer.max_epochs or 1) / 20) == 0:
            board, step = module.logger.experiment, trainer.current_epoch
            board.add_histogram("frequencies", module.model.core.layer.frequencies, step, bins=40)
            board.add_histogram("amplitudes", module.model.amplitudes(self.bags), step, bins=40)


class Progress(ProgressBar):
    """One bar for the whole run. Lightning's own draws one for each epoch, which here may last milliseconds."""

    bar: "tqdm[Any] | None" = None

    def disable(self) -> None:
        """Lightning calls this in all processes but the first, which ``on_train_start`` tells for itself."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        layout = "{desc} {percentage:3.0f}%|{bar}| epoch {n:.0f}/{total} [{elapsed}<{remaining}{postfix}]"
        self.bar = tqdm(
            desc="Training",
            total=trainer.max_epochs,
            initial=trainer.current_epoch,
            bar_format=layout,
            mininterval=0.5,
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        assert self.bar is not None
        self.bar.update(trainer.current_epoch + (index + 1) / trainer.num_training_batches - self.bar.n)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        assert self.bar is not None
        self.bar.set_postfix_str(f"validation loss {module.scores['validation/loss']:.4f}", refresh=False)

    def on_train_end(self, *_: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
