"""Choosing where to compute."""

import re
import warnings
from functools import cache
from typing import Literal

import torch

from phasenet.errors import InputError
from phasenet.options import checked

__all__ = ["Accelerator", "choose_device", "uses_gpu"]

Accelerator = Literal["auto", "cpu", "cuda", "gpu"]


@cache
def _obstacle() -> str | None:
    """Say why no GPU can be used. It asks only what the GPUs are, which takes none of their memory."""
    if not torch.cuda.is_available():
        return "PyTorch finds no CUDA GPU"
    major, minor = capability = torch.cuda.get_device_capability()
    builds = [
        (name[:2], divmod(int(digits[0]), 10))
        for name in torch.cuda.get_arch_list()
        if (digits := re.findall(r"\d+", name))
    ]
    # Machine code (sm) runs on later GPUs of its own generation, and PTX (compute) on all later ones.
    if (
        torch.version.hip
        or not builds
        or any(own <= capability and (kind != "sm" or own[0] == major) for kind, own in builds)
    ):
        return None
    reason = f"this build of PyTorch has no kernels for the {torch.cuda.get_device_name()} (sm_{major}{minor})"
    warnings.warn(f"{reason}, so it is not used. Install a build that has", stacklevel=2)
    return reason


def uses_gpu(accelerator: str) -> bool:
    """Return whether an ``accelerator`` setting means a GPU on this machine."""
    if checked("accelerator", accelerator, Accelerator) in ("cuda", "gpu") and _obstacle():
        raise InputError(f"accelerator is {accelerator}, but {_obstacle()}: use auto or cpu")
    return accelerator != "cpu" and not _obstacle()


def choose_device(accelerator: str, index: int | None = None) -> torch.device:
    """Return the device that an ``accelerator`` setting means: the GPU with an index, or else the current one."""
    if not uses_gpu(accelerator):
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)
