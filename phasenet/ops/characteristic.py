"""The empirical characteristic function, as one differentiable PyTorch operation."""

from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops import kernels
from phasenet.ops.bags import BagsLike, as_bags
from phasenet.ops.kernels import reference
from phasenet.ops.tensors import all_finite, as_floats

__all__ = ["ecf"]


def ecf(bags: BagsLike, frequencies: Tensor | ArrayLike) -> Tensor:
    """Return φ_b(ω) = mean of exp(iω·x) over each bag b, as (real, imaginary) pairs of shape ``(B, m, 2)``.

    The points × frequencies matrix is never stored, in the forward or the backward pass, and results repeat
    exactly. The dtype is the wider of the two inputs' and at least float32, also under autocast. Nothing is
    centred here, and a float32 angle of 1e4 is only good to 1e-3: standardise the points first.

    Args:
        bags: ``Bags``, a ``(B, n, d)`` tensor, or a list of ``(n_i, d)`` arrays.
        frequencies: ω, shape ``(m, d)``.

    Example:
        >>> ecf(torch.zeros(1, 5, 2), torch.ones(1, 2))
        tensor([[[1., 0.]]])
    """
    bags, frequencies = as_bags(bags), as_floats(frequencies, "frequencies")
    points = bags.points
    if frequencies.ndim != 2 or frequencies.shape[0] == 0 or frequencies.shape[1] != points.shape[1]:
        raise InputError(
            f"the bags have {points.shape[1]} features, so frequencies must have shape (m, {points.shape[1]}) "
            f"with m ≥ 1, but got {tuple(frequencies.shape)}"
        )
    if frequencies.device != points.device:
        raise InputError(f"the bags are on {points.device} but the frequencies on {frequencies.device}: use .to()")
    # Reading a layer's or learned frequencies on a GPU would stall every training step; there, a NaN shows in the loss.
    in_training = frequencies.requires_grad or isinstance(frequencies, torch.nn.Parameter)
    if (frequencies.is_cpu or not in_training) and not all_finite(frequencies):
        raise InputError("frequencies hold non-finite values; if they are learned, training has diverged")
    dtype = torch.float64 if torch.float64 in (points.dtype, frequencies.dtype) else torch.float32
    return torch.ops.phasenet.ecf.default(points.to(dtype), bags.offsets, frequencies.to(dtype))


def _forward(points: Tensor, offsets: Tensor, frequencies: Tensor) -> Tensor:
    backend = kernels.select(points.device, points.dtype, points.shape[1])
    return backend.forward(points.contiguous(), offsets.contiguous(), frequencies.contiguous())


def _backward(
    grad: Tensor, points: Tensor, offsets: Tensor, frequencies: Tensor, for_points: bool, for_frequencies: bool
) -> tuple[Tensor, Tensor]:
    backend = kernels.select(points.device, points.dtype, points.shape[1], backward=True)
    return backend.backward(
        grad.contiguous(),
        points.contiguous(),
        offsets.contiguous(),
        frequencies.contiguous(),
        for_points,
        for_frequencies,
    )


def _forward_shape(points: Tensor, offsets: Tensor, frequencies: Tensor) -> Tensor:
    return points.new_empty(offsets.shape[0] - 1, frequencies.shape[0], 2)


def _backward_shapes(
    grad: Tensor, points: Tensor, offsets: Tensor, frequencies: Tensor, for_points: bool, for_frequencies: bool
) -> tuple[Tensor, Tensor]:
    (n, d), m = points.shape, frequencies.shape[0]
    return points.new_empty(n if for_points else 0, d), points.new_empty(m if for_frequencies else 0, d)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, Tensor | None]:
    for_points, _, for_frequencies = ctx.needs_input_grad
    # With create_graph=True the gradient must itself be differentiable, which only plain PyTorch is.
    backward: Any = reference.backward if torch.is_grad_enabled() else torch.ops.phasenet.ecf_backward.default
    grad_points, grad_frequencies = backward(grad, *ctx.saved_tensors, for_points, for_frequencies)
    return grad_points if for_points else None, None, grad_frequencies if for_frequencies else None


# torch.library.custom_op would do the same, but its first call imports the whole compiler.
_library = torch.library.Library("phasenet", "DEF")
for _name, _run, _shape in (("ecf", _forward, _forward_shape), ("ecf_backward", _backward, _backward_shapes)):
    _library.define(torch.library.infer_schema(_run, op_name=_name, mutates_args=()))
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"phasenet::{_name}", _shape, lib=_library)
torch.library.register_autograd("phasenet::ecf", _gradients, setup_context=_save_inputs, lib=_library)
