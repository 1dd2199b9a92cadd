"""Training a network with Lightning."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.multiprocessing import ProcessExitedException

from phasenet.errors import PhasenetError
from phasenet.models import BagModel
from phasenet.training.callbacks import Checkpoints, Histograms, KeepBest, Progress, UsualTermination
from phasenet.training.data import BagData
from phasenet.training.job import CHECKPOINT, Job
from phasenet.training.module import NetworkModule
from phasenet.training.placement import TrainerOptions

__all__ = ["train"]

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


class _Srun(SLURMEnvironment):
    """Slurm's ranks and addresses, without Lightning's own view of how the job should have been asked for."""

    @staticmethod
    def _validate_srun_variables() -> None:
        pass

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        pass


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
    except ProcessExitedException as error:
        how = error.signal_name or f"status {error.exit_code}"
        raise PhasenetError(f"training process {error.error_index} was ended by {how}") from None
    finally:
        for logger, level in zip(_LOGGERS, levels, strict=True):
            logger.setLevel(level)


def _placement(options: TrainerOptions) -> dict[str, Any]:
    """Return the trainer's arguments that say which processes train. Lightning is left nothing to detect."""
    device, launch = options.device, options.launch
    if options.processes == 1:
        devices = 1 if device.type == "cpu" else [device.index]
        return {"accelerator": device.type, "devices": devices, "plugins": [LightningEnvironment()]}
    # Lightning's usual launcher runs the whole command again in each process, which a sweep would not survive.
    environments = {"srun": lambda: _Srun(auto_requeue=False), "torchrun": TorchElasticEnvironment}
    return {
        "accelerator": device.type,
        "devices": options.local_processes,
        "num_nodes": options.num_nodes,
        "strategy": _QuietDDP(start_method="popen" if launch else "spawn", broadcast_buffers=False),
        "plugins": [environments[launch.by]() if launch else LightningEnvironment()],
    }


def train(model: BagModel, job: Job) -> dict[str, Any]:
    """Train an initialised network, and return the number of epochs run and the best of them.

    With a folder, a checkpoint and TensorBoard's events go there.
    """
    parts, options, folder, last = job.parts, job.options, job.folder, None
    callbacks: list[Callback] = [UsualTermination(), KeepBest(options.patience)]
    callbacks += [Progress()] if options.enable_progress_bar else []
    if folder is not None:
        callbacks += [Histograms(parts.validation.sample_bags(128)), Checkpoints(folder / CHECKPOINT)]
        last = folder / CHECKPOINT if job.resume and (folder / CHECKPOINT).exists() else None
    device = model.device
    module = NetworkModule(model.cpu().train(), parts.validation.targets)
    # In a Slurm job, Lightning resumes from any hpc_ckpt_*.ckpt in its root folder, so that is an empty one.
    with _well_behaved_lightning(), tempfile.TemporaryDirectory() as root:
        trainer = Trainer(
            **_placement(options),
            default_root_dir=root,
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
        data = BagData(model, parts.train, parts.validation, job.seed, options.processes)
        try:
            trainer.fit(module, datamodule=data, ckpt_path=last, weights_only=True)
        except BaseException:
            if trainer.strategy.launcher is not None:  # or spawned processes would train on after an interrupt
                trainer.strategy.launcher.kill(signal.SIGTERM)
            if module.diverged:
                raise module.divergence() from None
            raise
    model.to(device).eval()
    return dict(zip(("epochs", "best_epoch"), module.epochs.tolist(), strict=True))
