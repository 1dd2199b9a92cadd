"""The paper's permutation test on the phase discrepancy."""

import numpy as np
import torch

from phasenet.layers import phase
from phasenet.options import Count, checked
from phasenet.twosample.distances import Units, unit_frequencies
from phasenet.twosample.resampling import TestResult, result
from phasenet.twosample.samples import Rng, Sample, check_samples, take_rows

__all__ = ["phd_test"]

BLOCK_ROWS = 2048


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
    samples, generator = check_samples(x, y, 2, device), np.random.default_rng(rng)
    share = min(1, 8192 / (len(samples.x) + len(samples.y)))  # of each sample, so that a permutation changes nothing
    pooled = [
        take_rows(s, generator.choice(len(s), round(share * len(s)), replace=False)) for s in (samples.x, samples.y)
    ]
    units = Units(torch.from_numpy(np.concatenate(pooled)), bandwidth, samples.device)
    frequencies = unit_frequencies(num_frequencies, len(samples.names), generator).to(samples.device)

    # Row 0 of `first` sums exp(iω·x) over x itself, and each other row over a permutation's first part.
    places = np.full(checked("n_resamples", n_resamples, Count), len(samples.x))
    rows_left = len(samples.x) + len(samples.y)
    first = units.centre.new_zeros(1 + n_resamples, 2 * len(frequencies))
    total = torch.zeros_like(first[0])
    for in_x, sample in (True, samples.x), (False, samples.y):
        for start in range(0, len(sample), BLOCK_ROWS):
            angles = units(sample[start : start + BLOCK_ROWS]).float() @ frequencies.T
            features, rows = torch.stack([angles.cos(), angles.sin()], -1).flatten(1), len(angles)
            taken = generator.hypergeometric(places, rows_left - places, rows)
            members = np.vstack([np.full(rows, in_x), generator.permuted(np.arange(rows) < taken[:, None], axis=1)])
            first += torch.from_numpy(members).to(samples.device).float() @ features
            total += features.sum(0)
            places, rows_left = places - taken, rows_left - rows
    phases = phase(torch.stack([first / len(samples.x), (total - first) / len(samples.y)]).unflatten(2, (-1, 2)))
    return result((phases[0] - phases[1]).square().sum(2).mean(1).cpu())
