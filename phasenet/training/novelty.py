"""Learning what is ordinary. A training bag is judged only by what was learned without its group."""

import numpy as np
import torch
from torch import Tensor

from phasenet.models.novelty import FLAG, KNOTS, Novelty, Signs
from phasenet.models.profile import Profile
from phasenet.ops.tensors import Integers, interpolated

__all__ = ["FOLDS", "fit_novelty", "tail"]

FOLDS = 5
PENALTIES = torch.logspace(3, -2, 6)
LEAST_DEVIATION = 0.02  # of a fact
TAIL, PRIOR_BAGS = 0.1, 4  # the share of the bags in a tail, and the weight of a belief that it is a normal one
# Each kind's share of the false alarms, and the least scale of its tails.
SHARES = Signs(*torch.tensor([0.4, 0.12, 0.16, 0.1, 0.06, 0.1, 0.06]))
LEAST_SCALES = Signs(*torch.tensor([0.05, 0.01, 0.02, 0.02, 0.02, 0.05, 0.05]))


def _ridge(features: Tensor, targets: Tensor) -> Tensor:
    """Return the weights over the intercepts, with each target's penalty chosen by generalised cross-validation."""
    rows, centre = features - features.mean(0), targets.mean(0)
    wide, residuals = rows.shape[1] > len(rows), (targets - centre).double()
    values, vectors = torch.linalg.eigh((rows @ rows.T if wide else rows.T @ rows).double())
    values, rows = values.clamp(min=0)[:, None], rows.double()
    along = vectors.T @ (residuals if wide else rows.T @ residuals)
    damped = values + (1 + values.sum() / len(rows)) * PENALTIES.to(values)
    fitted, explained = values / damped, along.square() / (1 if wide else values + 1e-9)
    errors = residuals.square().sum(0) - (fitted * (2 - fitted)).T @ explained
    freedom = (len(rows) - 1 - 1.2 * fitted.sum(0)).clamp(min=1e-3)
    weights = vectors @ (along / damped[:, (errors / freedom[:, None] ** 2).argmin(0)])
    weights = (rows.T @ weights if wide else weights).float()
    return torch.cat([weights, (centre - features.mean(0) @ weights)[None]])


def _fit_signs(novelty: Novelty, facts: Tensor, sizes: Tensor, labels: Tensor, noisy: Tensor, levels: Tensor) -> None:
    low, novelty.centre, high = facts.quantile(facts.new_tensor([0.05, 0.5, 0.95]), 0).clone()
    novelty.gain = 1 / ((high - low) / 3.3).maximum(facts.std(0, correction=0) / 3).clamp(min=LEAST_DEVIATION)
    novelty.gain *= novelty.telling
    own, count = novelty.standardised(facts, sizes), min(len(facts), novelty.components.shape[1])
    vectors = torch.randn(own.shape[1], count, generator=torch.Generator().manual_seed(0)).to(own)
    for _ in range(3):  # subspace iteration, since there may be thousands of facts
        vectors, variances, _ = torch.linalg.svd(own.T @ (own @ vectors) / len(own), full_matrices=False)
    floor = 0.02 + (own.square().sum() / len(own) - variances.sum()).relu() / own.shape[1] + 2 * count / len(own)
    novelty.components.zero_()[:, :count] = vectors * (variances / (variances + floor)).sqrt()
    # A bag's size shows in its shape, so that is left out of the guesses that must not depend on it.
    blind = _ridge(own * (1 - novelty.shapes), torch.cat([labels, sizes.log()[:, None]], 1))
    noise = _ridge(torch.cat([own, novelty.standardised(noisy, sizes)]), torch.cat([0 * levels, levels])[:, None])
    novelty.guesses = torch.cat([blind[:, :-1], noise, blind[:, -1:]], 1)


def tail(values: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Return where the upper tail of each column begins, and its scale, taking it to be exponential."""
    edges = values.quantile(1 - share, 0)
    excess = (values - edges).relu().sum(0) + PRIOR_BAGS * 0.45 * values.std(0, correction=0)
    return edges, excess / (share * len(values) + PRIOR_BAGS)


def _fit_tails(novelty: Novelty, signs: Tensor) -> None:
    least = torch.cat([own.expand(width) for own, width in zip(LEAST_SCALES, novelty.widths, strict=True)]).to(signs)
    for side, direction in enumerate([-1, 1]):
        edges, scales = tail(direction * signs, TAIL)
        novelty.edges[side] = direction * (edges + 2 * (least - scales).relu())  # a constant is not in its own tail
        novelty.slopes[side] = 1 / scales.maximum(least)
    lower = novelty.named(novelty.edges[0])
    for harmless in [lower.distance, lower.noise] + [lower.smallness] * bool(novelty.largest.isfinite()):
        harmless.fill_(-1e6)


def fit_novelty(
    novelty: Novelty, bags: Profile, labels: Tensor, noisy: Tensor, levels: Tensor, folds: Integers
) -> tuple[Tensor, Tensor]:
    """Fit to some bags, given the facts of a noisy copy of each, and return their left-out signs and scores."""
    columns, signs = (bags.facts, bags.sizes, labels, noisy, levels), labels.new_empty(len(labels), len(novelty.shares))
    parts = [torch.from_numpy(folds == fold).to(labels.device) for fold in np.unique(folds)]
    # More points than in training are just more evidence, unless size goes with the label.
    link = torch.corrcoef(torch.cat([bags.sizes.log()[None], labels.T]))[0, 1:].nan_to_num().abs().max()
    novelty.largest.fill_(torch.inf if link > max(0.3, 3 / len(labels) ** 0.5) else bags.sizes.max().log())
    for part in parts:
        _fit_signs(novelty, *(own[~part] for own in columns))
        signs[part] = novelty(bags.facts[part], bags.sizes[part])
    _fit_signs(novelty, *columns)
    for shares, share in zip(novelty.named(novelty.shares), SHARES, strict=True):
        shares.fill_((share / len(shares)).log())
    scores = torch.empty_like(levels)
    for part in parts:
        _fit_tails(novelty, signs[~part])
        scores[part] = novelty.surprises(signs[part]).amax(1)
    _fit_tails(novelty, signs)

    # Beyond every training bag, the p-value falls on as it did among the last of them.
    ranks = torch.from_numpy(np.geomspace(len(scores), 1, KNOTS - 1)).to(scores)
    knots = scores.quantile((1 - (ranks - 1) / (len(scores) - 1)).clamp(0, 1)) + 1e-4 * torch.arange(KNOTS - 1).to(
        scores
    )
    log_p, scale = ((ranks + 0.5) / (len(scores) + 0.5)).log(), tail(scores, TAIL)[1].clamp(0.5, 2)
    novelty.scores, novelty.log_p = torch.cat([knots, knots[-1:] + 60 * scale]), torch.cat([log_p, log_p[-1:] - 60])
    novelty.alarm = interpolated(-scores.new_tensor([FLAG]).log(), -novelty.log_p, novelty.scores)[0]
    return signs, scores
