"""Fitting what any model needs beside its core: its ranges, novelty, intervals and fallback."""

import numpy as np
import torch

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.caution import Caution
from phasenet.models.intervals import COVERAGE
from phasenet.models.profile import Profile
from phasenet.ops.tensors import Integers
from phasenet.training.novelty import FOLDS, fit_novelty, tail
from phasenet.training.probing import fit_ladders, noisy_copy, stacked

__all__ = ["fit_caution"]

MOST_BAGS, FEWEST_BAGS, MOST_VALUES = 2048, 256, 2**25  # that say what is ordinary
PROBES, FEWEST_PROBES, PROBED_VALUES = 400, 48, 2**19  # that the core is run on
MARGIN = 0.1  # of the labels' range, by which a prediction may lie outside it
STRANGE = 0.04  # the p-value below which intervals widen
# Of the fallback, in units of each tail's scale from where it begins. Noise counts late: a true spread looks alike.
RAMPS = [[0, 0.5, 2.5, 0.5], [3, 3.5, 6, 2.5]]
NORMAL_QUANTILE = 1.645  # of an absolute error, at 90%


def _folds(bags: Subset) -> Integers:
    """Keep a group in one fold, unless there are too few to say how groups differ."""
    groups, each = (np.unique(own, return_inverse=True)[1] for own in (bags.groups, bags.index))
    return groups if groups.max() + 1 >= FOLDS else each


def _fit_ordinary(model: BagModel, caution: Caution, bags: Subset, rng: np.random.Generator) -> None:
    """Fit the ranges and the novelty, and set where the fallback begins."""
    novelty, fallback, rows, groups = caution.novelty, caution.fallback, [], _folds(bags)
    for block in map(model.encoder, bags.blocks()):
        copy, levels = noisy_copy(model, block, 10, rng)
        rows.append([*Profile.of(block), Profile.of(copy).facts, levels])
    *own, noisy, levels = stacked(rows)
    profile, folds = Profile(*own), groups % FOLDS
    signs, scores = fit_novelty(novelty, profile, model.labels.encode(bags.targets), noisy, levels, folds)
    given = signs
    if model.schema.errors:
        lower = novelty.named(novelty.edges[0])  # less error gives a bag more weight, and that is never a worry
        lower.deficit.fill_(-1e6), lower.smallness.fill_(-1e6), novelty.largest.fill_(profile.sizes.max().log())
        # A fit adds copies with more error, and a file should not be expected to hold any.
        blocks = map(model.encoder, Subset(bags.dataset, bags.index).blocks())
        given = torch.cat([novelty(own.facts, own.sizes) for own in map(Profile.of, blocks)])
    novelty.usual = torch.stack([given.mean(0), signs.std(0).clamp(min=0.2)])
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
        outputs = torch.cat(stacked(caution.read(model.core(block), block.totals) for block in blocks), 1)
        model.calibration.fit(model.labels.misses(outputs, model.labels.encode(calibration.targets)))
    if model.calibration.supports(COVERAGE):
        caution.unit = (model.calibration.factor(COVERAGE) / NORMAL_QUANTILE).clamp(min=1e-6)
    count = int(np.clip(PROBED_VALUES / values, FEWEST_PROBES, PROBES))
    fit_ladders(model, caution, bags[np.arange(count) % len(bags)], rng)
    model.caution = caution
