"""The back ends of :func:`phasenet.ecf` and :func:`phasenet.ecgf`, and the choice between them.

Each back end is a module with the two functions of :class:`Backend`. The compiled ones are imported on first use.
"""

import warnings
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from phasenet.ops.kernels import reference

__all__ = ["Backend", "select"]


class Backend(Protocol):
    """Tensors are contiguous and on one device; points ``(N, d)`` and frequencies ``(m, d)`` share a dtype.

    So do any ``weights``, of shape ``(N,)``, which multiply the points' terms and average 1 in each bag.
    """

    def forward(
        self, points: Tensor, offsets: Tensor, frequencies: Tensor, weights: Tensor | None, tilted: bool
    ) -> Tensor:
        """Return each bag's mean of cos θ and sin θ, shape ``(B, m, 2)``, where θ is ω·x.

        If ``tilted``, the pairs are instead the peak of θ where there is weight, and the mean of exp(θ − peak).
        """

    def backward(
        self,
        grad: Tensor,
        points: Tensor,
        offsets: Tensor,
        frequencies: Tensor,
        weights: Tensor | None,
        for_points: bool,
        for_frequencies: bool,
        tilted: bool,
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients of the points and the frequencies; one that is not asked for has no rows.

        If ``tilted``, the peaks count as constants, and ``grad`` holds them in place of their gradients.
        """


@cache
def select(
    device: torch.device, dtype: torch.dtype, num_features: int, tilted: bool = False, backward: bool = False
) -> Backend:
    """Return the fastest back end that serves this input, in the forward or the backward pass."""
    if dtype == torch.float32 and device.type == "cpu":
        from phasenet.ops.kernels import cpu

        return cpu
    if dtype == torch.float32 and device.type == "cuda":
        try:
            from phasenet.ops.kernels import gpu

            # Triton builds a kernel for each d, and can fail in many ways: no C compiler, an old or foreign GPU.
            points = torch.zeros(1, num_features, device=device, dtype=dtype)
            offsets = torch.arange(2, device=device)
            if backward:
                gpu.backward(points.new_zeros(1, 1, 2), points, offsets, points, None, True, True, tilted)
            else:
                gpu.forward(points, offsets, points, None, tilted)
        except Exception as error:
            slow = ("ecgf" if tilted else "ecf") + "'s gradient" * backward
            warnings.warn(f"Triton cannot run on {device}, so {slow} uses slower PyTorch code: {error}", stacklevel=2)
        else:
            return gpu
    return reference
