"""The paper's permutation test on the phase discrepancy."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from phasenet.nn.layers import phase
from phasenet.nn.scaler import Scaler
from phasenet.ops.bags import Bags
from phasenet.ops.means import ecf
from phasenet.options import checked
from phasenet.twosample.distances import kernel_units, unit_frequencies
from phasenet.twosample.resampling import Resamples, TestResult, result
from phasenet.twosample.samples import Rng, Sample, check_samples, take_rows

__all__ = ["phd_test"]

MOST_CELLS = 16_384  # beyond this many rows in all, they are permuted in cells of several
FEWEST_CELLS = 256  # that the smaller sample is cut into
BLOCK_CELLS = 2048


def _cell_sums(rows: Tensor, size: int, units: Scaler, frequencies: Tensor) -> Tensor:
    """Return Σ exp(iω·x) over each run of ``size`` rows, shape ``(cells, 2m)``."""
    cells = Bags(rows, torch.arange(0, len(rows) + 1, size, device=rows.device))
    return ecf(units(cells), frequencies).flatten(1) * size


def _shuffled_blocks(sample: Tensor, size: int, step: int, rng: np.random.Generator) -> Iterator[tuple[Tensor, bool]]:
    """Yield ``step`` random cells at a time, flagged as movable, and then any rows left over, which stay put."""
    if size == 1:
        yield from ((block, True) for block in sample.split(step))
        return
    order = torch.from_numpy(rng.permutation(len(sample))).to(sample.device)
    whole, rest = order.tensor_split([len(order) // size * size])
    yield from ((sample.index_select(0, part), True) for part in whole.split(step * size))
    if len(rest):
        yield sample.index_select(0, rest), False


def phd_test(
    x: Sample,
    y: Sample,
    *,
    bandwidth: float | None = None,
    num_frequencies: int = 100,
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> TestResult:
    """Test the phase discrepancy against its values when the pooled rows are split at random.

    As the paper warns, this is **not valid if the samples' noise differs much**: it then rejects far too often.
    Use :func:`phase_test` unless it is this very test that you want. ``bandwidth`` and ``num_frequencies`` are those
    of :func:`pairwise_distances`, and the other arguments those of :func:`phase_test`.
    """
    checked("n_resamples", n_resamples, Resamples)
    samples, generator = check_samples(x, y, 2, device), np.random.default_rng(rng)
    share = min(1, 8192 / (len(samples.x) + len(samples.y)))  # of each sample, so that a permutation changes nothing
    pooled = [
        take_rows(s, generator.choice(len(s), round(share * len(s)), replace=False)) for s in (samples.x, samples.y)
    ]
    units = kernel_units(torch.from_numpy(np.concatenate(pooled)), bandwidth, samples.device)
    frequencies = unit_frequencies(num_frequencies, len(samples.names), generator).to(samples.device)

    # Permuting equal cells of random rows is as exact as permuting the rows, and costs far less.
    lengths = len(samples.x), len(samples.y)
    size = max(1, min(-(-sum(lengths) // MOST_CELLS), min(lengths) // FEWEST_CELLS))
    step, cells_left = max(1, min(BLOCK_CELLS, samples.block_rows // size)), lengths[0] // size + lengths[1] // size
    places = np.full(n_resamples, lengths[0] // size)
    # Row 0 of `first` sums exp(iω·x) over x itself, and each other row over a permutation's first part.
    first = units.centre.new_zeros(1 + n_resamples, 2 * len(frequencies))
    total = torch.zeros_like(first[0])
    for in_x, sample in (True, samples.x), (False, samples.y):
        for rows, movable in _shuffled_blocks(sample, size, step, generator):
            sums = _cell_sums(rows, size if movable else len(rows), units, frequencies)
            members = np.full((1 + n_resamples, len(sums)), in_x)
            if movable:
                taken = generator.hypergeometric(places, cells_left - places, len(sums))
                members[1:] = generator.permuted(np.arange(len(sums)) < taken[:, None], axis=1)
                places, cells_left = places - taken, cells_left - len(sums)
            first += torch.from_numpy(members).to(sums) @ sums
            total += sums.sum(0)
    phases = phase(torch.stack([first / len(samples.x), (total - first) / len(samples.y)]).unflatten(2, (-1, 2)))
    return result((phases[0] - phases[1]).square().sum(2).mean(1).cpu())
