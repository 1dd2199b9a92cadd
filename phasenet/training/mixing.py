"""How ``auto`` mixes its three opinions and sizes its intervals, learned from predictions for left-out bags."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phasenet.datasets import Subset
from phasenet.models import BagModel
from phasenet.models.auto import WORSENING, AutoModel

__all__ = ["Opinions", "fit_intervals", "fit_mix"]

CLEAN_ODDS = 1.5  # that a new bag is clean, before it is seen
CLEAN_COST = 1.02  # the most that doubt about noise may multiply the squared error of clean bags by
PRIOR_GROUPS = 30  # the weight, in groups of validation bags, of a prior belief that the network adds nothing
ENOUGH_BAGS = 300  # for validation, to set the intervals by them alone
OPTIMISM = 8  # left-out errors of n bags are about this many n-ths too small, since they chose the model


@dataclass(frozen=True)
class Opinions:
    """Outputs of shape ``(copies, B, outputs)``. The first copy of the bags is the clean one.

    Attributes:
        clean: The clean stack's, of that copy alone.
        levels: The noisy stack's estimates of the log noise level, shape ``(copies, B)``.
        evidence: The bags' sizes and qualities, shape ``(B, 2)``.
        learned: The network's, of the first bags alone, which it did not train on.
    """

    bags: Subset
    labels: Tensor
    clean: Tensor
    noisy: Tensor
    levels: Tensor
    learned: Tensor
    evidence: Tensor


def _gate(levels: Tensor) -> Tensor:
    """Return the slope and intercept, from a grid, that best tell the clean copy by its estimated levels."""
    slopes, middles = torch.cartesian_prod(-torch.logspace(-1, 1, 9), torch.linspace(-6, 6, 49)).to(levels).T
    logits = slopes[:, None, None] * (levels - middles[:, None, None])
    losses = CLEAN_ODDS * functional.softplus(-logits[:, 0]).mean(1) + functional.softplus(logits[:, 1:]).mean((1, 2))
    best = losses.argmin()
    return torch.stack([slopes[best], -slopes[best] * middles[best]])


def _errors(model: BagModel, outputs: Tensor, labels: Tensor) -> Tensor:
    return ((outputs.softmax(-1) if model.labels.classifies else outputs) - labels).square().sum(-1)


def _leaning(model: BagModel, opinions: Opinions, clean: Tensor) -> Tensor:
    """Return how far the gate should favour clean bags. That is far where a true spread looks just like noise."""
    leanings = torch.arange(0, 12, 0.5, device=clean.device)
    cleanness = cast(AutoModel, model.core).cleanness(opinions.levels[0], leanings[:, None])
    errors = _errors(model, opinions.noisy[0].lerp(clean, cleanness), opinions.labels).mean(1)
    return leanings[(errors <= CLEAN_COST * errors[-1]).int().argmax()]


def _best_shares(model: BagModel, first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
    """Return how far to move from one opinion to another, in each of some resamples of the bags."""
    shares = torch.linspace(0, 1, 11, device=first.device)
    errors = _errors(model, first.lerp(second, shares[:, None, None, None]), labels).sum(1)
    resamples = torch.from_numpy(np.random.default_rng(0).standard_exponential((len(labels), 64))).to(errors)
    return shares[(errors @ resamples).argmin(0)]


def fit_mix(model: BagModel, opinions: Opinions) -> Tensor:
    """Set the gate and the shares, and return the mixed outputs."""
    core, unseen, labels = cast(AutoModel, model.core), opinions.learned.shape[1], opinions.labels
    evidence = len(np.unique(opinions.bags[:unseen].groups))

    def shares(noisy: float, stacks: Tensor, learned: Tensor, quantile: float) -> Tensor:
        best = _best_shares(model, stacks[:, :unseen], learned, labels[:unseen]).quantile(quantile).item()
        network = round(best * evidence / (evidence + PRIOR_GROUPS), 1)
        return torch.tensor([(1 - noisy) * (1 - network), noisy * (1 - network), network])

    share = _best_shares(model, opinions.clean, opinions.noisy[:1], labels).mean().item() if core.noise else 0.0
    stacks = torch.cat([opinions.clean.lerp(opinions.noisy[:1], share), opinions.noisy[1:]])
    # Its best epoch was picked on these same bags, so on clean ones the network has to earn its share beyond doubt.
    core.shares[:] = shares(share, stacks[:1], opinions.learned[:1], 0.05)
    if core.noise:
        core.shares[1] = shares(1.0, stacks[1:], opinions.learned[1:], 0.5)
        core.gate.copy_(_gate(opinions.levels))
        core.leaning.copy_(_leaning(model, opinions, stacks[0]))
    # Where an opinion has no left-out output, the stacks stand in for it.
    clean, learned = torch.cat([opinions.clean, stacks[1:]]), torch.cat([opinions.learned, stacks[:, unseen:]], 1)
    return core.mix(clean, opinions.noisy, learned, opinions.levels)


def _error_weights(clues: Tensor, errors: Tensor, weights: Tensor) -> Tensor:
    """Maximise a Laplace likelihood of one target's errors, with a light prior, by Fisher scoring.

    A weight that would narrow an interval as a bag gets worse is held at 0.
    """
    prior = torch.diag(torch.tensor([1e-6, 0.5, 2.0] + [20.0] * (clues.shape[1] - 3))).to(clues)
    found, information = torch.zeros_like(clues[0]), (clues.T * weights) @ clues
    found[0] = (errors.mean() + 1e-6).log()
    for step in range(30):
        if step in (10, 15, 20):
            prior.diagonal()[WORSENING] += 1e7 * (found[WORSENING] < 0)
        ratios = ((errors + 1e-6) / (clues @ found).exp()).clamp(max=8)
        found += 0.7 * torch.linalg.solve(information + prior, clues.T @ (weights * (ratios - 1)) - prior @ found)
    return found


def fit_intervals(model: BagModel, opinions: Opinions, outputs: Tensor) -> None:
    """Learn each error's scale from all the copies, and the intervals' width in those units from the clean one."""
    core, unseen = cast(AutoModel, model.core), opinions.learned.shape[1]
    count = unseen if unseen >= ENOUGH_BAGS else len(opinions.bags)
    facts = outputs[:, :count], opinions.levels[:, :count], opinions.evidence[:count]
    clues, errors = core.clues(*facts), (outputs - opinions.labels)[:, :count].abs()
    weights = torch.full_like(errors[..., 0], 1 / max(1, len(errors) - 1))  # the noisy copies count as one
    weights[0] = 1
    for target, own in enumerate(core.error_weights):
        own.copy_(_error_weights(clues[:, :, target].flatten(0, 1), errors[..., target].flatten(), weights.flatten()))
    model.calibration.fit(
        (errors / core.error_scales(*facts))[0] * (1 + OPTIMISM / len(set(opinions.bags.index[:count])))
    )
