"""Where and for how long to train."""

import os
from dataclasses import dataclass
from typing import ClassVar

import torch

from phasenet.devices import Accelerator, choose_device
from phasenet.errors import InputError
from phasenet.options import Count, Options

__all__ = ["TrainerOptions"]


@dataclass(frozen=True)
class TrainerOptions(Options):
    """See ``configs/trainer/default.yaml``."""

    section: ClassVar[str] = "trainer."
    config: ClassVar[str] = "trainer/default"
    accelerator: Accelerator
    devices: Count | None
    num_nodes: Count
    max_epochs: Count
    patience: Count
    enable_progress_bar: bool

    @property
    def local_processes(self) -> int:
        """The number of training processes on each machine."""
        gpus = torch.cuda.device_count() if choose_device(self.accelerator).type == "cuda" else None
        if gpus is not None and (self.devices or 0) > gpus:
            raise InputError(f"trainer.devices is {self.devices}, but there are {gpus} GPUs")
        return self.devices or gpus or 2

    @property
    def processes(self) -> int:
        """The number of training processes in all."""
        return self.local_processes * self.num_nodes

    @property
    def launched_rank(self) -> int | None:
        """This process's rank, if torchrun or Slurm's srun started it as one of several."""
        for rank, total in ("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS"):
            if self.processes > 1 and rank in os.environ and int(os.environ.get(total, 1)) > 1:
                return int(os.environ[rank])
        if self.num_nodes > 1:
            raise InputError("trainer.num_nodes above 1 needs a task for each device, started by srun or torchrun")
        return None
