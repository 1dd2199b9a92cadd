"""Kernel ridge regression for every penalty at once, with exact leave-one-group-out predictions."""

import numpy as np
import torch
from torch import Tensor

from phasenet.ops.tensors import Integers

__all__ = ["PENALTIES", "KernelPath", "group_blocks", "whitener"]

PENALTIES = torch.logspace(-4, 1.5, 10, dtype=torch.float64)  # as multiples of the kernel's variance
JITTER = 1e-4  # outweighs the rounding of a kernel in float32


def group_blocks(groups: Integers, device: torch.device) -> list[Tensor]:
    """Return, for each size of group, the rows of the groups of that size, shape ``(groups, size)``."""
    order, sizes = groups.argsort(kind="stable"), np.unique(groups, return_counts=True)[1]
    starts = sizes.cumsum() - sizes
    return [
        torch.from_numpy(order[starts[sizes == size, None] + np.arange(size)]).to(device) for size in np.unique(sizes)
    ]


def whitener(kernel: Tensor) -> Tensor:
    """Return W, which makes the rows of K W the kernel's features, given the kernel between the landmarks."""
    identity = torch.eye(len(kernel), dtype=torch.float64, device=kernel.device)
    root = torch.linalg.cholesky(kernel + JITTER * kernel.diagonal().mean() * identity, upper=True)
    return torch.linalg.solve_triangular(root, identity, upper=True).to(kernel.dtype)


class KernelPath:
    """Ridge regression on a kernel's features, in the basis in which they are uncorrelated.

    The landmarks are the first rows. If they are all the rows this is exact, and needs float64. Otherwise it is
    Nyström's method.

    Attributes:
        penalties: The L values of λ.
        coefficients: Of the kernel's columns, shape ``(L, landmarks, T)``.
    """

    def __init__(self, kernel: Tensor, targets: Tensor) -> None:
        rows, landmarks = kernel.shape
        if rows == landmarks:
            values, vectors = torch.linalg.eigh(kernel)
            first = int((values < 1e-12 * values[-1]).sum())
            self.values, vectors = values[first:], vectors[:, first:]
            self.features, basis = vectors * self.values.sqrt(), vectors * self.values.rsqrt()
        else:
            features = kernel @ (basis := whitener(kernel[:landmarks]))
            self.values, vectors = (own.to(kernel) for own in torch.linalg.eigh((features.T @ features).double()))
            self.features, basis = features @ vectors, basis @ vectors
        variance = kernel.diagonal().mean() - kernel[:landmarks].mean()
        self.penalties, self.targets = variance.clamp(min=1e-3) * PENALTIES.to(kernel), targets.to(kernel)
        self.damped = self.values.clamp(min=0) + self.penalties[:, None]
        self.weights = self.features.T @ self.targets / self.damped[..., None]
        self.coefficients = _each(basis, self.weights)

    def left_out(self, blocks: list[Tensor]) -> Tensor:
        """Return each row's prediction by the fit to all other groups, shape ``(L, rows, T)``."""
        residuals = self.targets - _each(self.features, self.weights)
        for rows in blocks:
            own, size = self.features[rows], rows.shape[1]
            if size == 1:
                residuals[:, rows[:, 0]] /= 1 - ((1 / self.damped) @ own[:, 0].square().T)[..., None]
                continue
            for number, damped in enumerate(self.damped):
                whitened, misses = own * damped.rsqrt(), residuals[number, rows]
                if size <= len(damped):
                    residuals[number, rows] = torch.linalg.solve(_complement(whitened @ whitened.mT), misses)
                else:  # the same, by Woodbury's identity
                    inner = torch.linalg.solve(_complement(whitened.mT @ whitened), whitened.mT @ misses)
                    residuals[number, rows] = misses + whitened @ inner
        return self.targets - residuals


def _each(matrix: Tensor, stacked: Tensor) -> Tensor:
    """Multiply ``(L, p, T)`` by one matrix, without copying that L times."""
    return torch.einsum("np,lpt->lnt", matrix, stacked).contiguous()


def _complement(hats: Tensor) -> Tensor:
    hats.neg_().diagonal(dim1=1, dim2=2).add_(1)
    return hats
