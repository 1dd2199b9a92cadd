"""Choosing where to compute."""

from typing import Literal

import torch

from phasenet.errors import InputError
from phasenet.options import checked

__all__ = ["Accelerator", "choose_device"]

Accelerator = Literal["auto", "cpu", "cuda", "gpu"]


def choose_device(accelerator: str) -> torch.device:
    """Return the device that an ``accelerator`` setting means on this machine."""
    if checked("accelerator", accelerator, Accelerator) != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if accelerator in ("cuda", "gpu"):
        raise InputError(f"accelerator is {accelerator}, but PyTorch finds no CUDA GPU: use auto or cpu")
    return torch.device("cpu")
