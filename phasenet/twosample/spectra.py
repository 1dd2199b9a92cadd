"""Each cell's characteristic functions, at frequencies that suit the data."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phasenet.nn.scaler import Scaler
from phasenet.ops.bags import Bags
from phasenet.ops.means import ecf
from phasenet.ops.tensors import Floats
from phasenet.twosample.dealing import Hand
from phasenet.twosample.samples import Samples

__all__ = ["COLUMN_FREQUENCIES", "Spectra", "cell_spectra"]

# Both are in units of the inverse median distance between two of the pooled rows.
COLUMN_FREQUENCIES = torch.tensor([0.15, 0.4, 0.75, 1.2, 1.8, 2.6, 4.0, 6.0])
JOINT_SCALES = np.array([0.3, 0.7, 1.5])
JOINT_FREQUENCIES = 64  # at each scale
PILOT_PAIRS = 2048


@dataclass(frozen=True)
class Spectra:
    """Complex φ of x's cells, of the rest of x, of y's cells, and of the rest of y.

    Attributes:
        columns: Of each column alone, shape ``(d, cells, frequencies)``.
        joint: Of all the columns, shape ``(scales, cells, frequencies)``. One column has no scales.
        rows: The typical number in a cell.
        units: Brings rows, once on their scales, to the frequencies' units.
        frequencies: The joint ones, shape ``(scales, frequencies, d)``.
    """

    columns: Tensor
    joint: Tensor
    rows: float
    units: Scaler
    frequencies: Floats


def _column_scales(differences: Floats, samples: Samples) -> Floats:
    """Return each column's median non-zero difference. If the pilot pairs all tie, its range serves, and else 1."""
    ordered, zeros = np.sort(np.abs(differences), 0), (differences == 0).sum(0)
    scale = ordered[(zeros + len(ordered) - 1) // 2, np.arange(len(zeros))]
    for column in np.flatnonzero(zeros == len(ordered)):
        ends = torch.zeros(4, len(scale), dtype=torch.float64)
        ends[:, column] = ends.new_tensor(
            [end.item() for own in (samples.x, samples.y) for end in own[:, column].aminmax()]
        )
        scale[column] = np.ptp(samples.scales(ends)[:, column].numpy()) or 1
    return scale


def _joint_frequencies(differences: Floats, pairs: int, rng: np.random.Generator) -> Floats:
    """Draw frequencies that treat every direction of the scaled differences alike, however the columns correlate."""
    n, d = differences.shape
    if d == 1:
        return np.empty((0, JOINT_FREQUENCIES, 1))
    tame = torch.from_numpy(differences.clip(-6, 6))
    values, vectors = (part.numpy() for part in torch.linalg.eigh(tame.T @ tame / n))
    root = vectors / np.sqrt(values.clip(0) + values.mean() * (1e-3 + d / min(n, pairs)) + 1e-30)
    draws = torch.from_numpy(rng.normal(size=(len(JOINT_SCALES), JOINT_FREQUENCIES, d))) @ torch.from_numpy(root.T)
    angles = (tame[:256] @ draws[0].T).abs().numpy()
    return JOINT_SCALES[:, None, None] * draws.numpy() / (np.median(angles[angles > 0]) if angles.any() else 1e15)


def _sums(hand: Hand, samples: Samples, scaler: Scaler, joint: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's mean of exp(iω·x) for single columns and for all together, and its number of rows."""
    centre = scaler.centre
    d, device, cells = len(centre), centre.device, hand.count + 1
    single = COLUMN_FREQUENCIES.to(device)[:, None]
    totals, counts = centre.new_zeros(cells, d * len(single) + len(joint), 2), centre.new_zeros(cells)
    for met, raw in hand.blocks(samples.block_rows):
        bags, index = raw.to(device), torch.from_numpy(met).to(device)
        bags = scaler(bags.with_points(samples.scales(bags.points)))
        # Each column of each cell is a bag of its own, so the cost grows with d and not with its square.
        apart = Bags.from_sizes(bags.points.T.reshape(-1, 1), np.tile(np.diff(bags.host_offsets), d))
        parts = [ecf(apart, single).unflatten(0, (d, -1)).transpose(0, 1).flatten(1, 2)]
        parts += [ecf(bags, joint)] if len(joint) else []
        totals[index] += torch.cat(parts, 1).double() * bags.sizes[:, None, None]
        counts[index] += bags.sizes
    means = torch.view_as_complex(totals / counts[:, None, None].clamp(min=1)).cpu()
    columns, together = means.split([d * len(single), len(joint)], 1)
    return (
        columns.view(cells, d, -1).transpose(0, 1),
        together.view(cells, len(joint) // JOINT_FREQUENCIES, JOINT_FREQUENCIES).transpose(0, 1),
        counts.cpu(),
    )


def cell_spectra(samples: Samples, hands: list[Hand], rng: np.random.Generator) -> Spectra:
    """Choose frequencies from the pooled rows, which no permutation changes, and go through each sample once."""
    pilot = samples.pooled(2 * PILOT_PAIRS, rng)
    differences = pilot[::2] - pilot[1::2]
    scale = _column_scales(differences, samples)
    frequencies = _joint_frequencies(differences / scale, (len(samples.x) + len(samples.y)) // 2, rng)
    scaler = Scaler.of(np.median(pilot, 0), scale, samples.device)  # the centre only keeps float32 accurate
    joint = torch.from_numpy(frequencies).flatten(0, 1).to(samples.device, torch.float32)
    columns, together, counts = zip(*(_sums(hand, samples, scaler, joint) for hand in hands), strict=True)
    return Spectra(
        torch.cat(columns, 1), torch.cat(together, 1), torch.cat(counts).median().item(), scaler, frequencies
    )
