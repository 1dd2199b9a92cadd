"""Fitting a model's caution, by seeing how it fares on smaller and noisier copies of its training bags."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.caution import Caution
from phasenet.models.fallback import RUNGS, Ladder
from phasenet.models.intervals import COVERAGE
from phasenet.models.profile import Profile
from phasenet.nn.noise import with_training_noise
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Integers, interpolated
from phasenet.training.novelty import FOLDS, fit_novelty, tail

__all__ = ["fit_caution"]

MOST_BAGS, FEWEST_BAGS, MOST_VALUES = 2048, 256, 2**25  # that say what is ordinary
PROBES, FEWEST_PROBES, PROBED_VALUES = 400, 48, 2**19  # that the core is run on
THINNED_COPIES, NOISY_COPIES = 4, 2
LEVELS = 0.03, 100.0  # of the noise
MARGIN = 0.1  # of the labels' range, by which a prediction may lie outside it
STRANGE = 0.05  # the p-value below which intervals widen
RAMPS = [[0, 0.5, 2.5, 0.5], [3, 3.5, 6, 2.5]]  # in units of each tail's scale, from where that begins
NORMAL_QUANTILE = 1.645  # of an absolute error, at 90%


class _Probes(NamedTuple):
    """Copies of bags, with the core's answers for them and for the whole bags."""

    signs: Tensor
    answers: Tensor
    scales: Tensor
    wanted: Tensor


def _stacked(rows: Iterable[Iterable[Tensor]]) -> list[Tensor]:
    return [torch.cat(column) for column in zip(*rows, strict=True)]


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


def _noisy(model: BagModel, bags: Bags, most: float, rng: np.random.Generator) -> tuple[Bags, Tensor]:
    """Return a copy at random noise levels, and their logarithms over the least."""
    logs = rng.uniform(0, np.log(most / LEVELS[0]), len(bags))
    return with_training_noise(bags, LEVELS[0] * np.exp(logs), model.encoder.noisy, rng), torch.from_numpy(logs).to(
        bags.points
    )


def _folds(bags: Subset) -> Integers:
    """Keep a group in one fold, unless there are too few to say how groups differ."""
    groups, each = (np.unique(own, return_inverse=True)[1] for own in (bags.groups, bags.index))
    return groups if groups.max() + 1 >= FOLDS else each


def _fit_ordinary(model: BagModel, caution: Caution, bags: Subset, rng: np.random.Generator) -> None:
    """Fit the ranges and the novelty, and set where the fallback begins."""
    novelty, fallback, rows, groups = caution.novelty, caution.fallback, [], _folds(bags)
    for block in map(model.encoder, bags.blocks()):
        copy, levels = _noisy(model, block, 10, rng)
        rows.append([*Profile.of(block), Profile.of(copy).facts, levels])
    *own, noisy, levels = _stacked(rows)
    profile, folds = Profile(*own), groups % FOLDS
    signs, scores = fit_novelty(novelty, profile, model.labels.encode(bags.targets), noisy, levels, folds)
    novelty.groups.fill_(groups.max() + 1)
    if caution.classifies:  # no class is beyond the others
        novelty.named(novelty.shares).labels.fill_(-1e9)

    moments = model.encoder.raw_moments(profile.means, profile.spreads, profile.covariates)
    for fold in np.unique(folds):
        part = torch.from_numpy(folds == fold).to(model.device)
        model.ranges.fit(moments[:, ~part])
        novelty.strays += model.ranges(moments[:, part], profile.sizes[part]).any(1).sum() / len(bags)
    model.ranges.fit(moments)

    edge, scale = tail(scores, STRANGE)
    fallback.usual, named = torch.stack([edge, scale.clamp(min=1)]), novelty.named(signs)
    edges, scales = tail(torch.cat([named.smallness, named.deficit, named.noise, scores[:, None]], 1), STRANGE)
    edges[0], scales[0] = named.smallness.max() + 0.05, 0.1
    fallback.ramps = edges + scales.clamp(min=0.1) * edges.new_tensor(RAMPS)


def _fit_ladder(ladder: Ladder, caution: Caution, probes: _Probes, thinned: bool) -> None:
    """At each rung, regress the answers for the whole bags on those for the copies nearby."""
    fallback, surprises = caution.fallback, caution.novelty.surprises(probes.signs)
    signs, scores = caution.novelty.named(probes.signs), surprises.amax(1)
    gate = fallback.doubts(signs, caution.novelty.named(surprises))[not thinned][:, 0] / 2
    places = (signs.smallness if thinned else signs.noise)[:, 0]
    first = places.min() if thinned else fallback.ramps[0, 2]
    ladder.knots = first + (places.quantile(0.98) - first).clamp(min=0.1) * torch.linspace(0, 1, RUNGS).to(places)
    near = interpolated(places, ladder.knots, torch.eye(RUNGS).to(places)).T * (gate + 0.01)
    clues = torch.stack(
        [
            probes.answers - fallback.prior,
            signs.labels.clamp(*fallback.limits) - fallback.prior,
            torch.ones_like(signs.labels),
        ],
        2,
    )
    clues = (
        clues.float() * clues.new_tensor([1, thinned, thinned]).float()
    )  # noise only ever moves an answer to the prior
    moves = (probes.wanted - probes.answers).float()
    squares = torch.einsum("kn,ntp,ntq->ktpq", near, clues, clues) + 0.3 * torch.eye(3).to(near)
    keep, borrow, shift = torch.linalg.solve(squares, torch.einsum("kn,ntp,nt->ktp", near, clues, moves)).unbind(2)
    keep = (1 + keep).clamp(min=0) if thinned else (1 + keep).clamp(0, 1).cummin(0).values
    misses = moves - torch.einsum("ktp,ntp->knt", torch.stack([keep - 1, borrow, shift], 2), clues)
    totals = near.sum(1, keepdim=True) + 1e-3
    drift = torch.einsum("kn,knt->kt", near, misses.square()) / totals
    mean = near @ scores[:, None] / totals
    deviation = ((near * (scores - mean).square()).sum(1, keepdim=True) / totals).sqrt()
    usual = torch.cat([mean + 1.6 * deviation, deviation], 1)
    ladder.table = torch.cat([keep, borrow, shift, drift.cummax(0).values, usual.cummax(0).values], 1)


@torch.no_grad()
def fit_caution(model: BagModel, bags: Subset, seed: int, calibration: Subset | None = None) -> None:
    """Give a fitted model its caution, from the bags that it learned from. Any others set its intervals first."""
    caution, rng = Caution(model.schema).to(model.device), np.random.default_rng(seed)
    fallback, labels, values = caution.fallback, model.labels.encode(bags.targets), bags.sizes.mean() * bags.width
    bags = bags[rng.permutation(len(bags))[: int(np.clip(MOST_VALUES / values, FEWEST_BAGS, MOST_BAGS))]]
    _fit_ordinary(model, caution, bags, rng)
    low, high = labels.aminmax(dim=0)
    fallback.prior, fallback.limits = labels.mean(0), torch.stack([low.lerp(high, -MARGIN), high.lerp(low, -MARGIN)])
    if calibration:
        blocks = map(model.encoder, calibration.blocks())
        outputs = torch.cat(_stacked(caution.read(model.core(block), block.totals) for block in blocks), 1)
        model.calibration.fit(model.labels.misses(outputs, model.labels.encode(calibration.targets)))
    if model.calibration.supports(COVERAGE):
        caution.unit = (model.calibration.factor(COVERAGE) / NORMAL_QUANTILE).clamp(min=1e-6)

    def probe(copy: Bags) -> list[Tensor]:
        profile = Profile.of(copy)
        answers, scales = caution.read(model.core(copy), profile.sizes)
        return [caution.novelty(profile.facts, profile.sizes), answers.clamp(*fallback.limits), scales]

    thinned, noisy, variances = [], [], []
    chosen = bags[np.arange(int(np.clip(PROBED_VALUES / values, FEWEST_PROBES, PROBES))) % len(bags)]
    for block in map(model.encoder, chosen.blocks()):
        _, wanted, scales = probe(block)
        variances.append((scales * caution.unit).square())
        thinned += [[*probe(_thinned(block, rng)), wanted] for _ in range(THINNED_COPIES)]
        noisy += [[*probe(_noisy(model, block, LEVELS[1], rng)[0]), wanted] for _ in range(NOISY_COPIES)]
    fallback.typical = torch.cat(variances).median(0).values.float()
    _fit_ladder(fallback.thinned, caution, _Probes(*_stacked(thinned)), True)
    _fit_ladder(fallback.noisy, caution, _Probes(*_stacked(noisy)), False)
    model.caution = caution
