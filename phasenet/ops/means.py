"""The characteristic function and its twin on the real axis, as fused and differentiable PyTorch operations."""

from functools import partial
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from phasenet.errors import InputError
from phasenet.ops import kernels
from phasenet.ops.bags import BagsLike, as_bags
from phasenet.ops.kernels import reference
from phasenet.ops.tensors import all_finite, as_floats, exporting, kernels_wanted
from phasenet.ops.unfused import unfused

__all__ = ["ecf", "ecgf"]


def ecf(bags: BagsLike, frequencies: Tensor | ArrayLike) -> Tensor:
    """Return φ_b(ω) = mean of exp(iω·x) over each bag b, as (real, imaginary) pairs of shape ``(B, m, 2)``.

    If the bags have weights, the mean is weighted, and has a gradient for them too.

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
    return _pairs(bags, frequencies, False)


def ecgf(bags: BagsLike, directions: Tensor | ArrayLike) -> Tensor:
    """Return the cumulant function K_b(t) = log of the mean of exp(t·x) over each bag b, shape ``(B, m)``.

    For a short t it is about t · mean, and for a long one about the largest t·x, so it sees a few unusual points
    where φ sees the bulk. No exponential overflows. In all else it is like :func:`ecf`.

    Args:
        bags: ``Bags``, a ``(B, n, d)`` tensor, or a list of ``(n_i, d)`` arrays.
        directions: t, shape ``(m, d)``.

    Example:
        >>> ecgf(torch.full((1, 5, 2), 500.0), torch.ones(1, 2))
        tensor([[1000.]])
    """
    peaks, means = _pairs(bags, directions, True).unbind(-1)
    return peaks.detach() + means.log()


def _pairs(bags: BagsLike, frequencies: Tensor | ArrayLike, tilted: bool) -> Tensor:
    """See :meth:`phasenet.ops.kernels.Backend.forward`."""
    what = "directions" if tilted else "frequencies"
    bags, frequencies = as_bags(bags), as_floats(frequencies, what)
    points = bags.points
    if frequencies.ndim != 2 or frequencies.shape[0] == 0 or frequencies.shape[1] != points.shape[1]:
        raise InputError(
            f"the bags have {points.shape[1]} features, so {what} must have shape (m, {points.shape[1]}) "
            f"with m ≥ 1, but got {tuple(frequencies.shape)}"
        )
    if frequencies.device != points.device:
        raise InputError(f"the bags are on {points.device} but the {what} on {frequencies.device}: use .to()")
    # Reading a layer's or learned frequencies on a GPU would stall every training step; there, a NaN shows in the loss.
    in_training = frequencies.requires_grad or isinstance(frequencies, torch.nn.Parameter)
    if (frequencies.is_cpu or not in_training) and not all_finite(frequencies):
        raise InputError(f"{what} hold non-finite values; if they are learned, training has diverged")
    dtype = torch.float64 if torch.float64 in (points.dtype, frequencies.dtype) else torch.float32
    if exporting():
        return unfused(bags.with_points(points.to(dtype)), frequencies.to(dtype), tilted)
    operation = torch.ops.phasenet.tilted.default if tilted else torch.ops.phasenet.ecf.default
    return operation(points.to(dtype), bags.offsets, frequencies.to(dtype), bags.shares(dtype))


def _contiguous(*tensors: Tensor | None) -> list[Any]:
    return [own if own is None else own.contiguous() for own in tensors]


def _forward(
    tilted: bool, points: Tensor, offsets: Tensor, frequencies: Tensor, weights: Tensor | None = None
) -> Tensor:
    backend: Any = (
        kernels.select(points.device, points.dtype, points.shape[1], tilted) if kernels_wanted() else reference
    )
    return backend.forward(*_contiguous(points, offsets, frequencies, weights), tilted)


def _backward(
    grad: Tensor,
    points: Tensor,
    offsets: Tensor,
    frequencies: Tensor,
    weights: Tensor | None,
    for_points: bool,
    for_frequencies: bool,
    tilted: bool,
) -> tuple[Tensor, Tensor]:
    backend: Any = kernels.select(points.device, points.dtype, points.shape[1], tilted, backward=True)
    return backend.backward(
        *_contiguous(grad, points, offsets, frequencies, weights), for_points, for_frequencies, tilted
    )


def _slopes_by(
    backward: Any, grad: Tensor, points: Tensor, offsets: Tensor, frequencies: Tensor, tilted: bool
) -> Tensor:
    """Sum each point's slopes over the frequencies: its gradient along one more column, where each is 1."""
    return backward(grad, pad(points, (0, 1)), offsets, pad(frequencies, (0, 1), value=1), None, True, False, tilted)[
        0
    ][:, -1].contiguous()


def _slopes(grad: Tensor, points: Tensor, offsets: Tensor, frequencies: Tensor, tilted: bool) -> Tensor:
    if not (points.is_cpu and points.dtype == torch.float32):
        return _slopes_by(_backward, grad, points, offsets, frequencies, tilted)
    backend: Any = kernels.select(points.device, points.dtype, points.shape[1])
    found = points.new_empty(len(points))  # on a CPU, one column of a gradient would cost as much as a vector of them
    backend.backward(*_contiguous(grad, points, offsets, frequencies), None, False, False, tilted, found)
    return found


def _slopes_shape(grad: Tensor, points: Tensor, offsets: Tensor, frequencies: Tensor, tilted: bool) -> Tensor:
    return points.new_empty(points.shape[0])


def _forward_shape(points: Tensor, offsets: Tensor, frequencies: Tensor, weights: Tensor | None = None) -> Tensor:
    return points.new_empty(offsets.shape[0] - 1, frequencies.shape[0], 2)


def _backward_shapes(
    grad: Tensor,
    points: Tensor,
    offsets: Tensor,
    frequencies: Tensor,
    weights: Tensor | None,
    for_points: bool,
    for_frequencies: bool,
    tilted: bool,
) -> tuple[Tensor, Tensor]:
    (n, d), m = points.shape, frequencies.shape[0]
    return points.new_empty(n if for_points else 0, d), points.new_empty(m if for_frequencies else 0, d)


def _save(tilted: bool, ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs, output if tilted else None)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (for_points, _, for_frequencies, *for_weights), (*inputs, pairs) = ctx.needs_input_grad, ctx.saved_tensors
    (points, offsets, frequencies, _), tilted, found = inputs, pairs is not None, [None] * len(ctx.needs_input_grad)
    if tilted:
        grad = torch.stack([pairs[..., 0].detach(), grad[..., 1]], -1)
    # With create_graph=True the gradient must itself be differentiable, which only plain PyTorch is.
    backward: Any = reference.backward if torch.is_grad_enabled() else torch.ops.phasenet.gradients.default
    if for_points or for_frequencies:
        grad_points, grad_frequencies = backward(grad, *inputs, for_points, for_frequencies, tilted)
        found[0], found[2] = grad_points if for_points else None, grad_frequencies if for_frequencies else None
    if any(for_weights):
        # A term is its own slope in its angle, after a quarter turn for φ.
        grad = grad if tilted else torch.stack([-grad[..., 1], grad[..., 0]], -1)
        slopes: Any = partial(_slopes_by, backward) if torch.is_grad_enabled() else torch.ops.phasenet.slopes.default
        found[3] = slopes(grad, points, offsets, frequencies, tilted)
    return tuple(found)


def _register(name: str, run: Any, shapes: Any) -> None:
    """``torch.library.custom_op`` would do the same, but its first call imports the whole compiler."""
    _library.define(torch.library.infer_schema(shapes, op_name=name, mutates_args=()))
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"phasenet::{name}", shapes, lib=_library)


_library = torch.library.Library("phasenet", "DEF")
_register("gradients", _backward, _backward_shapes)
_register("slopes", _slopes, _slopes_shape)
for _name, _tilted in ("ecf", False), ("tilted", True):
    _register(_name, partial(_forward, _tilted), _forward_shape)
    torch.library.register_autograd(
        f"phasenet::{_name}", _gradients, setup_context=partial(_save, _tilted), lib=_library
    )
