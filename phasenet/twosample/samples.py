"""Checking the two samples of a test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from phasenet.errors import InputError
from phasenet.ops.tensors import BLOCK_VALUES, Floats, Integers, all_finite, as_floats
from phasenet.schema import arrange, column_names
from phasenet.twosample.scales import LINEAR, Scale, Scales, chosen_scales

__all__ = ["Rng", "Sample", "Samples", "check_samples", "take_rows"]

Sample = Tensor | ArrayLike
Rng = int | np.random.Generator | None


@dataclass(frozen=True)
class Samples:
    """Two finite samples of shapes ``(n_x, d)`` and ``(n_y, d)``, a device, and the columns' names and scales."""

    x: Tensor
    y: Tensor
    names: list[str]
    device: torch.device
    scales: Scales = LINEAR

    @property
    def block_rows(self) -> int:
        """How many rows to work on at once."""
        return max(1, BLOCK_VALUES // (4 * len(self.names)))

    def pooled(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw rows from both samples together, with replacement, on their scales."""
        rows = rng.integers(len(self.x) + len(self.y), size=count)
        parts = take_rows(self.x, rows[rows < len(self.x)]), take_rows(self.y, rows[rows >= len(self.x)] - len(self.x))
        return self.scales(torch.from_numpy(rng.permutation(np.concatenate(parts)))).numpy()

    def on(self, scale: Scale) -> "Samples":
        """Return the samples with the scales that an option asks for."""
        return replace(self, scales=chosen_scales(scale, self.x, self.y, self.names))


def take_rows(sample: Tensor, rows: Integers) -> Floats:
    """Copy some rows to main memory, as float64."""
    return sample.index_select(0, torch.from_numpy(rows).to(sample.device)).cpu().double().numpy()


def check_samples(x: Any, y: Any, min_rows: int, device: str | torch.device | None = None) -> Samples:
    """Accept arrays, tensors or data frames. A vector is one column, and two data frames are matched by name."""
    names, other = column_names(x), column_names(y)
    tensors = []
    for label, sample, own in ("x", x, names), ("y", y, other):
        for name, kind in zip(own or [], getattr(sample, "dtypes", []) if own else [], strict=False):
            if getattr(kind, "kind", "f") not in "biuf":
                raise InputError(
                    f"{label}'s column {name!r} holds {kind} values, not numbers: convert it or leave it out"
                )
        tensor = as_floats(sample, label).detach()
        tensor = tensor[:, None] if tensor.ndim == 1 else tensor
        if tensor.ndim != 2 or tensor.shape[1] == 0:
            raise InputError(f"{label} must have shape (rows, columns), but got {tuple(tensor.shape)}")
        if len(tensor) < min_rows:
            raise InputError(f"too few rows: {label} has {len(tensor)}, and at least {min_rows} are needed")
        if not all_finite(tensor):
            row, column = (~tensor.isfinite()).nonzero()[0].tolist()
            where = f"row {row}, column {repr(own[column]) if own else column}"
            raise InputError(
                f"{label} has a non-finite value ({tensor[row, column].item()}) "
                f"at {where}, and the tests take no missing values: drop or fill it"
            )
        tensors.append(tensor)
    first, second = tensors
    if first.shape[1] != second.shape[1]:
        raise InputError(f"mismatched columns: x has {first.shape[1]} and y has {second.shape[1]}")
    if names and other and names != other:
        second = arrange(second, other, names, "y")
    names = names or other or [str(position) for position in range(first.shape[1])]
    return Samples(first, second, names, torch.device(device or (second.device if first.is_cpu else first.device)))
