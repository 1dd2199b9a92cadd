"""Scoring each row by how far it sets its sample apart from the other."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from phasenet.ops.tensors import Floats
from phasenet.twosample.scales import Scales
from phasenet.twosample.spectra import COLUMN_FREQUENCIES, Spectra

__all__ = ["Witness"]

MOST_COLUMNS = 8  # that are looked at alone, too
COVARIANCE_ROWS, BLOCK_ROWS = 8192, 4096
RIDGE, PRIOR_ROWS = 0.003, 100  # as a share of the features' variance; and what that grows by for few rows


class Witness:
    """A least-squares estimate of (q − p) / (q + p) at a row, where p is x's density and q is y's.

    That is near 1 where only y has rows, near −1 where only x has, and 0 where they agree.
    """

    def __init__(self, spectra: Spectra, scales: Scales, samples: list[Floats], columns: list[int]) -> None:
        """Fit to some rows of each sample, on a test's joint frequencies and those of the most telling columns."""
        self.units, self.scales, d = spectra.units.cpu(), scales, samples[0].shape[1]
        axes = np.eye(d)[columns[:MOST_COLUMNS], None] * COLUMN_FREQUENCIES.numpy()[:, None]
        self.frequencies = torch.from_numpy(
            np.concatenate([own.reshape(-1, d) for own in (axes, spectra.frequencies)])
        ).float()
        first, second = (
            torch.stack([block.sum(0) for block in self._features(own)]).double().sum(0) / len(own) for own in samples
        )
        self.centre, covariance = ((first + second) / 2).float(), torch.zeros(())
        for own in samples:
            centred = torch.cat(list(self._features(own[:: 1 + len(own) // COVARIANCE_ROWS]))) - self.centre
            covariance = covariance + (centred.T @ centred).double() / (2 * len(centred))
        covariance.diagonal().add_(
            covariance.trace() / len(covariance) * (RIDGE + PRIOR_ROWS / min(map(len, samples))) + 1e-9
        )
        self.weights = torch.linalg.solve(covariance, (second - first) / 2).float()

    def __call__(self, rows: Tensor | Floats) -> Floats:
        """Score raw rows."""
        return (
            torch.cat([(block - self.centre) @ self.weights for block in self._features(rows)])
            .clamp(-1, 1)
            .double()
            .numpy()
        )

    def _features(self, rows: Tensor | Floats) -> Iterator[Tensor]:
        for block in torch.as_tensor(rows).split(BLOCK_ROWS):
            angles = self.units.standardise(self.scales(block.cpu())).clamp(-1e6, 1e6) @ self.frequencies.T
            yield torch.cat([angles.cos(), angles.sin()], 1)
