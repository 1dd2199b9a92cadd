"""The most sine-cosine pairs that a GPU computes in a second, from a kernel that does nothing else."""

import torch
import triton
import triton.language as tl
from timing import race

from phasenet.ops.kernels.gpu import _cos, _sin


@triton.jit
def _spin(out, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    angle = i.to(tl.float32) * 1e-6
    for _ in range(STEPS):
        angle = _sin(angle) + _cos(angle)
    tl.store(out + i, angle)


def pairs_per_second() -> float:
    out, steps = torch.empty(2**23, device="cuda"), 2048
    return len(out) * steps / race({"": lambda: _spin[(len(out) // 1024,)](out, steps, 1024)})[""]
