"""Each cell's characteristic functions, at frequencies that suit the data."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phasenet.nn.scaler import Scaler
from phasenet.ops.bags import Bags
from phasenet.ops.means import ecf
from phasenet.ops.tensors import Floats
from phasenet.twosample.dealing import Deal, Hand
from phasenet.twosample.samples import Samples

__all__ = ["COLUMN_FREQUENCIES", "Spectra", "cell_spectra"]

# Both are in units of the inverse median |x − y|.
COLUMN_FREQUENCIES = torch.tensor([0.15, 0.4, 0.75, 1.2, 1.8, 2.6, 4.0, 6.0])
JOINT_SCALES = np.array([0.3, 0.7, 1.5])
JOINT_FREQUENCIES = 64  # at each scale


@dataclass(frozen=True)
class Spectra:
    """Complex φ of each cell's rows of x and of y.

    Attributes:
        columns: Of each column alone, shape ``(2, d, cells, frequencies)``.
        joint: Of all the columns, shape ``(2, scales, cells, frequencies)``. One column has no scales.
        weights: Each cell's harmonic size.
        scale: Each column's unit.
        frequencies: The joint ones, for columns in those units, shape ``(scales, frequencies, d)``.
    """

    columns: Tensor
    joint: Tensor
    weights: Tensor
    scale: Floats
    frequencies: Floats


def _column_scales(differences: Floats, samples: Samples) -> Floats:
    """Return each column's median non-zero |x − y|. If the pilot pairs all tie, its range serves, and else 1."""
    ordered, zeros = np.sort(np.abs(differences), 0), (differences == 0).sum(0)
    scale = ordered[(zeros + len(ordered) - 1) // 2, np.arange(len(zeros))]
    for column in np.flatnonzero(zeros == len(ordered)):
        ends = [end.item() for sample in (samples.x, samples.y) for end in sample[:, column].aminmax()]
        scale[column] = max(ends) - min(ends) or 1
    return scale


def _joint_frequencies(differences: Floats, rng: np.random.Generator) -> Floats:
    """Draw frequencies that treat every direction of the scaled differences alike, however the columns correlate."""
    n, d = differences.shape
    if d == 1:
        return np.empty((0, JOINT_FREQUENCIES, 1))
    tame = torch.from_numpy(differences.clip(-6, 6))
    values, vectors = (part.numpy() for part in torch.linalg.eigh(tame.T @ tame / n))
    root = vectors / np.sqrt(values.clip(0) + values.mean() * (1e-3 + d / n) + 1e-30)
    draws = torch.from_numpy(rng.normal(size=(len(JOINT_SCALES), JOINT_FREQUENCIES, d))) @ torch.from_numpy(root.T)
    angles = (tame[:256] @ draws[0].T).abs().numpy()
    return JOINT_SCALES[:, None, None] * draws.numpy() / (np.median(angles[angles > 0]) if angles.any() else 1e15)


def _sums(hand: Hand, cells: int, scaler: Scaler, joint: Tensor, block_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's mean of exp(iω·x) for single columns and for all together, and its number of rows."""
    centre = scaler.centre
    d, device = len(centre), centre.device
    single = COLUMN_FREQUENCIES.to(device)[:, None]
    totals, counts = centre.new_zeros(cells, d * len(single) + len(joint), 2), centre.new_zeros(cells)
    for met, raw in hand.blocks(block_rows):
        bags, index = scaler(raw), torch.from_numpy(met).to(device)
        # Each column of each cell is a bag of its own, so the cost grows with d and not with its square.
        apart = Bags.from_sizes(bags.points.T.reshape(-1, 1), np.tile(np.diff(bags.host_offsets), d))
        parts = [ecf(apart, single).unflatten(0, (d, -1)).transpose(0, 1).flatten(1, 2)]
        parts += [ecf(bags, joint)] if len(joint) else []
        totals[index] += torch.cat(parts, 1).double() * bags.sizes[:, None, None]
        counts[index] += bags.sizes
    means = torch.view_as_complex(totals / counts[:, None, None]).cpu()
    columns, together = means.split([d * len(single), len(joint)], 1)
    return (
        columns.view(cells, d, -1).transpose(0, 1),
        together.view(cells, len(joint) // JOINT_FREQUENCIES, JOINT_FREQUENCIES).transpose(0, 1),
        counts.cpu(),
    )


def cell_spectra(samples: Samples, deal: Deal, rng: np.random.Generator) -> Spectra:
    """Choose frequencies from what sign flips leave unchanged, and go through each sample once."""
    differences = deal.pilot[0] - deal.pilot[1]
    scale = _column_scales(differences, samples)
    frequencies = _joint_frequencies(differences / scale, rng)
    centre = np.median(np.concatenate(deal.pilot), 0)  # changes no statistic, and keeps float32 accurate
    scaler = Scaler.of(centre, scale, samples.device)
    joint = torch.from_numpy(frequencies).flatten(0, 1).to(samples.device, torch.float32)
    sums = [_sums(hand, deal.count, scaler, joint, samples.block_rows) for hand in deal.hands]
    columns, together, counts = (torch.stack(part) for part in zip(*sums, strict=True))
    return Spectra(columns, together, 1 / (1 / counts).sum(0), scale, frequencies)
