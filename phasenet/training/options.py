"""Where and for how long to train."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch

from phasenet.errors import InputError
from phasenet.options import Count, Options, checked, defaults

__all__ = ["Accelerator", "TrainerOptions", "choose_device"]

Accelerator = Literal["auto", "cpu", "cuda", "gpu"]


def choose_device(accelerator: str) -> torch.device:
    """Return the device that an ``accelerator`` setting means on this machine."""
    if checked("accelerator", accelerator, Accelerator) != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if accelerator in ("cuda", "gpu"):
        raise InputError(f"accelerator is {accelerator}, but PyTorch finds no CUDA GPU: use auto or cpu")
    return torch.device("cpu")


@dataclass(frozen=True)
class TrainerOptions(Options):
    """See ``configs/trainer/default.yaml``."""

    section: ClassVar[str] = "trainer."
    accelerator: Accelerator
    max_epochs: Count
    patience: Count
    enable_progress_bar: bool

    @classmethod
    def of(cls, **changes: Any) -> "TrainerOptions":
        """Return the default options with some of them changed."""
        return cls.parse({**defaults("trainer/default"), **changes})
