"""Where and for how long to train."""

import os
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import torch

from phasenet.errors import InputError
from phasenet.options import Count, Options, up_to
from phasenet.system.devices import Accelerator, choose_device, uses_gpu

__all__ = ["TrainerOptions"]


class Launch(NamedTuple):
    """This process's place among those that a launcher started, each with the same command."""

    by: str
    rank: int
    local_rank: int
    tasks: int


def _launch() -> Launch | None:
    found = os.environ
    if "RANK" in found and "WORLD_SIZE" in found:
        return Launch("torchrun", int(found["RANK"]), int(found.get("LOCAL_RANK", 0)), int(found["WORLD_SIZE"]))
    # A batch script has SLURM_NTASKS and SLURM_PROCID too, but only srun sets a step's variables. It also sets them for
    # an interactive shell, whose other tasks do not run what is typed there.
    typed = "SLURM_PTY_PORT" in found and found.get("SLURM_TASK_PID") != str(os.getpid())
    if "SLURM_STEP_NUM_TASKS" in found and not typed:
        return Launch("srun", *(int(found[f"SLURM_{name}"]) for name in ("PROCID", "LOCALID", "STEP_NUM_TASKS")))
    return None


@dataclass(frozen=True)
class TrainerOptions(Options):
    """See ``configs/trainer/default.yaml``."""

    section: ClassVar[str] = "trainer."
    config: ClassVar[str] = "trainer/default"
    accelerator: Accelerator
    devices: Annotated[int, *up_to(256)] | None
    num_nodes: Count
    max_epochs: Count
    patience: Count
    enable_progress_bar: bool

    @property
    def local_processes(self) -> int:
        """The number of training processes on each machine."""
        gpus = torch.cuda.device_count() if uses_gpu(self.accelerator) else None
        if gpus is not None and (self.devices or 0) > gpus:
            raise InputError(f"trainer.devices is {self.devices}, but there are {gpus} GPUs")
        return self.devices or gpus or 2

    @property
    def processes(self) -> int:
        """The number of training processes in all."""
        return self.local_processes * self.num_nodes

    @property
    def launch(self) -> Launch | None:
        """This process's place, if torchrun or Slurm's srun started it as one of several that train together."""
        launch = _launch() if self.processes > 1 else None
        if launch is None or launch.tasks == 1:
            if self.num_nodes > 1:
                raise InputError("trainer.num_nodes above 1 needs a task for each device, started by srun or torchrun")
            return None
        if launch.tasks != self.processes:
            raise InputError(
                f"{launch.by} started {launch.tasks} tasks, but trainer.devices × trainer.num_nodes is {self.processes}"
            )
        return launch

    @property
    def leads(self) -> bool:
        """Whether this process is the one that writes a run's files."""
        return not (self.launch and self.launch.rank)

    @property
    def device(self) -> torch.device:
        """Where this process computes."""
        return choose_device(self.accelerator, self.launch.local_rank if self.launch else None)
