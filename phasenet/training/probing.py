"""Fitting a fallback's ladders, by seeing how a core fares on smaller and noisier copies of its training bags."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.caution import Caution
from phasenet.models.fallback import RUNGS, Ladder
from phasenet.models.profile import Profile
from phasenet.nn.noise import with_training_noise
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import interpolated

__all__ = ["fit_ladders", "noisy_copy", "stacked"]

THINNED_COPIES, NOISY_COPIES = 4, 2
LEVELS = 0.03, 100.0  # of the noise
USUAL_LEVEL = 3.0  # beyond which noise is taken to be ever less likely


class _Probes(NamedTuple):
    """Copies of bags, with the core's answers for them and for the whole bags, and the prior odds of each."""

    signs: Tensor
    answers: Tensor
    wanted: Tensor
    odds: Tensor


def stacked(rows: Iterable[Iterable[Tensor]]) -> list[Tensor]:
    """Join each of some blocks' first tensors, each of their second ones, and so on."""
    return [torch.cat(column) for column in zip(*rows, strict=True)]


def noisy_copy(model: BagModel, bags: Bags, most: float, rng: np.random.Generator) -> tuple[Bags, Tensor]:
    """Return a copy of encoded bags at random noise levels, and their logarithms over the least."""
    logs = rng.uniform(0, np.log(most / LEVELS[0]), len(bags))
    copy = with_training_noise(bags, LEVELS[0] * np.exp(logs), model.encoder.noisy, rng)
    return copy, torch.from_numpy(logs).to(bags.points)


def _thinned(bags: Bags, rng: np.random.Generator) -> Bags:
    """Keep a random share of each bag, such that the logarithm of its size is uniform, and one point at least."""
    sizes, keys = np.diff(bags.host_offsets), rng.random(len(bags.points))
    keys += 0 if bags.weights is None else (bags.weights == 0).numpy(force=True)
    limits = np.maximum((2 * sizes) ** -rng.random(len(bags)), np.minimum.reduceat(keys, bags.host_offsets[:-1]))
    kept = torch.from_numpy(keys <= limits.repeat(sizes)).to(bags.device)
    found = Bags.from_sizes(
        bags.points[kept], bags.sums(kept).long(), None if bags.weights is None else bags.weights[kept]
    )
    found.covariates = bags.covariates
    return found


def _fit_ladder(ladder: Ladder, caution: Caution, probes: _Probes, thinned: bool) -> None:
    """At each rung, regress the answers for the whole bags on those for the copies nearby."""
    fallback, surprises = caution.fallback, caution.novelty.surprises(probes.signs)
    signs, scores = caution.novelty.named(probes.signs), surprises.amax(1)
    gate = fallback.doubts(signs, caution.novelty.named(surprises))[not thinned][:, 0] / 2
    places = (signs.smallness if thinned else signs.noise)[:, 0]
    first = places.min() if thinned else fallback.ramps[0, 2]
    ladder.knots = first + (places.quantile(0.98) - first).clamp(min=0.1) * torch.linspace(0, 1, RUNGS).to(places)
    near = interpolated(places, ladder.knots, torch.eye(RUNGS).to(places)).T * (gate + 0.01) * probes.odds
    totals, moves = near.sum(1, keepdim=True) + 1e-3, (probes.wanted - probes.answers).float()
    # Noise only ever moves an answer towards the prior, so its ladder has no other clue.
    guesses = signs.labels.clamp(*fallback.limits) - fallback.prior
    clues = torch.stack([(probes.answers - fallback.prior).float(), thinned * guesses, 0 * guesses + thinned], 2)
    squares = torch.einsum("kn,ntp,ntq->ktpq", near, clues, clues) + 0.3 * torch.eye(3).to(near)
    keep, borrow, _ = torch.linalg.solve(squares, torch.einsum("kn,ntp,nt->ktp", near, clues, moves)).unbind(2)
    keep = (1 + keep).clamp(min=0) if thinned else (1 + keep).clamp(0, 1).cummin(0).values
    misses = moves - (keep - 1)[:, None] * clues[..., 0] - borrow[:, None] * clues[..., 1]
    shift = thinned * (near[..., None] * misses).sum(1) / (totals + 0.3)
    drift = (near[..., None] * (misses - shift[:, None]).square()).sum(1) / totals
    mean = near @ scores[:, None] / totals
    deviation = ((near * (scores - mean).square()).sum(1, keepdim=True) / totals).sqrt().maximum(mean / 20)
    usual = torch.cat([mean + 1.6 * deviation, deviation.minimum((mean / 10).clamp(min=3))], 1)
    ladder.table = torch.cat([keep, borrow, shift, drift.cummax(0).values, usual.cummax(0).values], 1)


def fit_ladders(model: BagModel, caution: Caution, bags: Subset, rng: np.random.Generator) -> None:
    """Fit both ladders, and learn an ordinary bag's error, once the rest of a model's caution is fitted."""
    thinned, noisy, variances = [], [], []

    def probe(copy: Bags) -> list[Tensor]:
        profile = Profile.of(copy)
        answers, scales = caution.read(model.core(copy), profile.sizes)
        return [caution.novelty(profile.facts, profile.sizes), answers.clamp(*caution.fallback.limits), scales]

    for block in map(model.encoder, bags.blocks()):
        _, wanted, scales = probe(block)
        variances.append((scales * caution.unit).square())
        for _ in range(THINNED_COPIES):
            thinned.append([*probe(_thinned(block, rng))[:2], wanted, block.points.new_ones(len(block))])
        for copy, logs in (noisy_copy(model, block, LEVELS[1], rng) for _ in range(NOISY_COPIES)):
            noisy.append([*probe(copy)[:2], wanted, 1 / (1 + (LEVELS[0] * logs.exp() / USUAL_LEVEL) ** 1.5)])
    caution.fallback.typical = torch.cat(variances).median(0).values.float()
    _fit_ladder(caution.fallback.thinned, caution, _Probes(*stacked(thinned)), True)
    _fit_ladder(caution.fallback.noisy, caution, _Probes(*stacked(noisy)), False)
