"""Both kinds of mean in plain PyTorch, for any dtype and device.

Rows are taken a block at a time, so memory is bounded. :func:`backward` is itself differentiable.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

__all__ = ["backward", "forward"]


def _blocks(points: Tensor, offsets: Tensor, frequencies: Tensor) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """Yield a block's rows, the bags that it touches, each bag's number of rows in it, and its angles."""
    pairs = 2**18 if points.is_cpu else 2**24
    step = max(1, pairs // len(frequencies))
    bounds = offsets.cpu().numpy()
    for start in range(0, len(points), step):
        stop = min(start + step, len(points))
        first, last = bounds.searchsorted(start, "right") - 1, bounds.searchsorted(stop, "left")
        lengths = offsets[first : last + 1].clamp(start, stop).diff()
        yield slice(start, stop), slice(first, last), lengths, points[start:stop] @ frequencies.T


def _wide(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.is_mps else torch.float64  # Apple's GPUs have no float64


def _bag_sums(values: Tensor, lengths: Tensor) -> Tensor:
    """Add up consecutive runs of rows in a fixed order, which ``index_add`` on a GPU would not do."""
    values = values.to(_wide(values))
    if len(lengths) == 1:
        return values.sum(0, keepdim=True)
    if values.is_cuda:
        return torch.segment_reduce(values, "sum", lengths=lengths, unsafe=True)
    return values.new_zeros(len(lengths), values.shape[1]).index_add_(0, torch.repeat_interleave(lengths), values)


def forward(points: Tensor, offsets: Tensor, frequencies: Tensor, weights: Tensor | None, tilted: bool) -> Tensor:
    """See :class:`phasenet.ops.kernels.Backend`."""
    sums = points.new_zeros(len(offsets) - 1, len(frequencies), 2, dtype=_wide(points))
    first, second = sums.unbind(-1)
    with torch.autocast(points.device.type, enabled=False):
        if tilted:
            first.fill_(-torch.inf)
        for rows, bags, lengths, angles in _blocks(points, offsets, frequencies):
            own = 1 if weights is None else weights[rows, None]
            if tilted:
                angles = (
                    angles if weights is None else angles.where(weights[rows, None] > 0, torch.finfo(angles.dtype).min)
                )
                owners = torch.repeat_interleave(lengths, output_size=len(angles))
                peaks = first[bags].scatter_reduce(0, owners[:, None].expand_as(angles), angles.to(sums), "amax")
                second[bags] *= (first[bags] - peaks).exp()
                second[bags] += _bag_sums(own * (angles - peaks[owners]).exp(), lengths)
                first[bags] = peaks
            else:
                first[bags] += _bag_sums(own * angles.cos(), lengths)
                second[bags] += _bag_sums(own * angles.sin(), lengths)
    (sums[..., 1:] if tilted else sums).div_(offsets.diff()[:, None, None])
    return sums.to(points.dtype)


def backward(
    grad: Tensor,
    points: Tensor,
    offsets: Tensor,
    frequencies: Tensor,
    weights: Tensor | None,
    for_points: bool,
    for_frequencies: bool,
    tilted: bool,
) -> tuple[Tensor, Tensor]:
    """See :class:`phasenet.ops.kernels.Backend`."""
    grad_points = torch.empty_like(points if for_points else points[:0])
    grad_frequencies = torch.zeros_like(frequencies if for_frequencies else frequencies[:0], dtype=_wide(points))
    sizes = offsets.diff()[:, None]
    grad = torch.stack([grad[..., 0] if tilted else grad[..., 0] / sizes, grad[..., 1] / sizes], -1)
    with torch.autocast(points.device.type, enabled=False):
        for rows, bags, lengths, angles in _blocks(points, offsets, frequencies):
            first, second = grad[bags].repeat_interleave(lengths, dim=0, output_size=len(angles)).unbind(-1)
            # Rounding may have put a huge θ above its peak.
            slopes = (
                second * (angles - first).clamp(max=1).exp() if tilted else second * angles.cos() - first * angles.sin()
            )
            slopes = slopes if weights is None else slopes * weights[rows, None]
            if for_points:
                grad_points[rows] = slopes @ frequencies
            if for_frequencies:
                grad_frequencies = grad_frequencies + slopes.T @ points[rows]
    return grad_points, grad_frequencies.to(points.dtype)
