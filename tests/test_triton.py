"""The GPU kernels, checked without a GPU: their values in Triton's interpreter, and that they build for an H100."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from phasenet.ops import kernels

triton = pytest.importorskip("triton")


@pytest.mark.skipif(torch.cuda.is_available(), reason="test_ecf.py runs the kernels on the GPU itself")
def test_values_in_the_interpreter():
    script = """
import naive
from phasenet.ops.kernels import gpu
gpu.chunk_length = lambda rows: 32  # the interpreter is slow, so long bags and their chunks shrink alike
for sizes, d, m in naive.AWKWARD:
    naive.check_backend(gpu, [size if size < 1000 else size // 32 + size % 2 for size in sizes], d, m)
print(len(naive.AWKWARD))
"""
    environment = {**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, check=True, stdout=subprocess.PIPE)
    assert int(done.stdout) > 0


def build(kernel, architecture=90, num_warps=4, num_stages=3, enable_fp_fusion=True, **constants):
    from triton.backends.compiler import GPUTarget

    kinds = {"offsets": "*i64", "m": "i32", "width": "i32"} | dict.fromkeys(
        ["bags", "n", "chunk", "slots", "share"], "i64"
    )
    signature = {name: "constexpr" if name in constants else kinds.get(name, "*fp32") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    options = {"num_warps": num_warps, "num_stages": num_stages, "enable_fp_fusion": enable_fp_fusion}
    return triton.compile(source, GPUTarget("cuda", architecture, 32), options)


@pytest.mark.parametrize(
    ("d", "tilted", "weighted"),
    [(1, False, False), (1, True, True), (16, False, True), (16, True, False), (100, False, False)],
)
def test_kernels_build_for_sm_90(d, tilted, weighted):
    from phasenet.ops.kernels import gpu

    for name, kernel in (
        ("forward", gpu._forward),
        ("frequencies", gpu._frequency_gradient),
        ("points", gpu._point_gradient),
    ):
        absent = {} if weighted or name == "points" else {"weights": None}
        built = build(kernel, TILTED=tilted, **absent, **gpu.tiles(name, d))
        assert (
            built.asm["cubin"]
            and ("ex2.approx" if tilted else "sin.approx") in built.asm["ptx"]
            and "atom." not in built.asm["ptx"]
        )
    assert build(gpu._add_later_chunks, BLOCK=64, TILTED=tilted).asm["cubin"]


def test_the_largest_kernel_fits_the_shared_memory_of_a_t4():
    from phasenet.ops.kernels import gpu

    assert (
        build(gpu._frequency_gradient, 75, TILTED=False, **gpu.tiles("frequencies", 256)).metadata.shared <= 64 * 1024
    )


def test_a_gradient_that_cannot_run_leaves_the_forward_kernel_in_use(monkeypatch):
    from phasenet.ops.kernels import gpu

    monkeypatch.setattr(kernels, "torch", SimpleNamespace(float32=torch.float32, zeros=Mock(), arange=Mock()))
    monkeypatch.setattr(gpu, "forward", Mock())
    monkeypatch.setattr(gpu, "backward", Mock(side_effect=RuntimeError("out of shared memory")))
    request = torch.device("cuda", 98), torch.float32, 256
    with pytest.warns(UserWarning, match="ecf's gradient uses slower"):
        assert kernels.select(*request, backward=True) is kernels.reference
    assert kernels.select(*request) is gpu


def test_pytorch_serves_where_triton_cannot():
    with pytest.warns(UserWarning, match="Triton cannot run"):
        assert kernels.select(torch.device("cuda", 99), torch.float32, 3) is kernels.reference
