"""Fitting ``auto``. No bag is held out of its stacks: their left-out predictions choose, mix and calibrate."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phasenet.datasets import Parts, Subset
from phasenet.models import BagModel
from phasenet.models.auto import AutoModel
from phasenet.models.core import Summary
from phasenet.models.stack import Features, Stack
from phasenet.nn.noise import with_training_noise
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats
from phasenet.training.job import Fit, Job
from phasenet.training.network import fit_network
from phasenet.training.stacking import Plan, Rows, Term, fit_stack, refit_stack

__all__ = ["fit_auto"]

MOST_BAGS = 3000  # that the choices are made on. The clean stack is then solved again on all
NOISY_ROWS, NOISY_POINTS = 2400, 500_000  # small data gets more noisy copies of each bag, up to about these totals
LEAST_LEVEL = 0.05  # added to a noise level before its logarithm is taken
CLEAN_ODDS = 3.0  # that a new bag is clean, before it is seen
PRIOR_BAGS = 20  # the weight, in validation bags, of a prior belief that the network adds nothing
ENOUGH_BAGS = 300  # for validation, to set the intervals by them alone

_SCREENED: Plan = {"few": (64, ["gaussian"]), "several": (128, ["gaussian"])}
CLEAN_PLAN: Plan = {
    "all": (1600, ["linear", "gaussian"]),
    "coarse": (256, ["linear", "gaussian"]),
    **{view: (384, ["gaussian"]) for view in ("ranked", "marginals", "tails", "columns")},
    "fine": (384, ["gaussian", "laplace"]),
    **_SCREENED,
}
NOISY_PLAN: Plan = {"all": (640, ["gaussian"]), "coarse": (192, ["linear", "gaussian"]), "several": (64, ["gaussian"])}


def _bags_to_choose_on(parts: Parts, rng: np.random.Generator) -> tuple[Subset, int]:
    """Return some bags, of which a number that is also returned come first and are validation bags."""
    validation = parts.validation[: MOST_BAGS // 3]
    return validation + parts.train[rng.permutation(len(parts.train))[: MOST_BAGS - len(validation)]], len(validation)


def _look(core: AutoModel, blocks: Iterable[Bags]) -> tuple[Features, Tensor]:
    """Return the bags' features and the network's opinion of them."""
    found = [
        (core.features(core.views(bags)), core.learned(Summary(core.layer.characteristic(bags), bags.sizes)))
        for bags in blocks
    ]
    return {view: torch.cat([own[view] for own, _ in found]) for view in found[0][0]}, torch.cat(
        [own for _, own in found]
    )


def _noisy_copies(model: BagModel, bags: Subset, levels: Floats, rng: np.random.Generator) -> Iterable[Bags]:
    for copy in levels:
        done = 0
        for block in map(model.encoder, bags.blocks()):
            own, done = copy[done : done + len(block)], done + len(block)
            yield with_training_noise(block, own, rng) if own.any() else block


def _fit_side(
    model: BagModel,
    stack: Stack,
    plan: Plan,
    features: Features,
    targets: Tensor,
    bags: Subset,
    rng: np.random.Generator,
) -> tuple[Tensor, list[Term]]:
    """Fit a stack to whole copies of the bags, and return its left-out outputs."""
    count, order = model.schema.num_outputs, rng.permutation(len(targets))
    heads = [slice(count)] * model.labels.classifies
    heads += [slice(i, i + 1) for i in range(count * len(heads), targets.shape[1])]
    groups = bags.index if bags.dataset.groups is None else bags.dataset.groups[bags.index]
    numbers, index = order % len(bags), torch.from_numpy(order).to(model.device)
    groups = np.unique(groups, return_inverse=True)[1][numbers]
    rows = Rows({view: own[index] for view, own in features.items()}, targets[index], heads, count, numbers, groups)
    left_out, terms = fit_stack(stack, rows, plan)
    left_out = left_out[index.argsort()]
    if model.labels.classifies:
        factor = model.labels.sharpness(left_out[:, :count], targets[:, :count], len(bags))
        for own in (stack.gain, stack.bias, left_out):
            own[..., :count] *= factor
    return left_out, terms


def _fit_gate(estimates: Tensor, clean: Tensor) -> Tensor:
    """Return the slope and intercept, from a grid, that best tell the clean rows by their estimated log noise level."""
    slopes, middles = torch.cartesian_prod(-torch.logspace(-1, 1, 9), torch.linspace(-6, 6, 49)).to(estimates).T
    logits = slopes[:, None] * (estimates - middles[:, None])
    losses = functional.softplus(-logits[:, clean]).mean(1) * CLEAN_ODDS + functional.softplus(logits[:, ~clean]).mean(
        1
    )
    best = losses.argmin()
    return torch.stack([slopes[best], -slopes[best] * middles[best]])


def _share(model: BagModel, first: Tensor, second: Tensor, targets: Tensor) -> float:
    """Return how far to move from one opinion to another, each ``(copies, B, T)``: the mean best share over resamples."""
    shares = torch.linspace(0, 1, 11, device=first.device)
    mixed = first.lerp(second, shares[:, None, None, None])
    losses = -mixed.log_softmax(-1) * targets if model.labels.classifies else (mixed - targets).square()
    resamples = torch.from_numpy(np.random.default_rng(0).standard_exponential((len(targets), 64))).to(losses)
    return shares[(losses.sum((1, 3)) @ resamples).argmin(0)].mean().item()


def _fit_error_weights(clues: Tensor, errors: Tensor, weights: Tensor) -> Tensor:
    """Maximise a Laplace likelihood of one target's errors, with a light prior, by Fisher scoring."""
    prior = torch.diag(torch.tensor([1e-6, 0.5, 2.0] + [20.0] * (clues.shape[1] - 3))).to(clues)
    found, information = torch.zeros_like(clues[0]), (clues.T * weights) @ clues + prior
    found[0] = (errors.mean() + 1e-6).log()
    for _ in range(20):
        ratios = ((errors + 1e-6) / (clues @ found).exp()).clamp(max=8)
        found += 0.7 * torch.linalg.solve(information, clues.T @ (weights * (ratios - 1)) - prior @ found)
    return found


def fit_auto(model: BagModel, job: Job) -> Fit:
    """Train the network on all but the validation bags, fit the stacks to all the bags, and mix the three."""
    core, parts, rng = cast(AutoModel, model.core), job.parts, np.random.default_rng(job.seed)
    parts = Parts(parts.train + parts.calibration if parts.calibration else parts.train, parts.validation, None)
    model.fit_encoding(parts.fitting, transform=True)
    chosen = fit_network(model, replace(job, parts=parts)).chosen
    with torch.no_grad():
        core.views.fit(
            model.encoder.standardise(parts.fitting.sample_points()), torch.Generator().manual_seed(job.seed)
        )
        bags, unseen = _bags_to_choose_on(parts, rng)
        count, labels = len(bags), model.labels.encode(bags.targets)
        copies = np.clip(min(NOISY_ROWS // count, NOISY_POINTS // bags.sizes.sum()), 2, 12) if core.noise else 0
        levels = np.concatenate([np.zeros((1, count)), rng.exponential(core.noise * 2 / 3, (copies, count))])
        features, learned = _look(core, _noisy_copies(model, bags, levels, rng))

        clean, terms = _fit_side(
            model, core.clean, CLEAN_PLAN, {v: own[:count] for v, own in features.items()}, labels, bags, rng
        )
        noisy = functional.pad(clean, (0, 1))
        if core.noise:
            logs = torch.from_numpy(np.log(levels + LEAST_LEVEL)).to(labels).view(-1, 1)
            targets = torch.cat([labels.repeat(len(levels), 1), logs], 1)
            noisy, _ = _fit_side(model, core.noisy, NOISY_PLAN, features, targets, bags, rng)
            core.gate.copy_(_fit_gate(noisy[:, -1], torch.arange(len(noisy), device=model.device) < count))

        hardened, learned = noisy[:, :-1].unflatten(0, (-1, count)), learned.unflatten(0, (-1, count))
        share = _share(model, clean[None], hardened[:1], labels) if core.noise else 0.0
        stacked = torch.cat([clean.lerp(hardened[0], share)[None], hardened[1:]])
        for side, (rows, own) in enumerate([(slice(1), share), (slice(1, None), 1.0)][: 1 + bool(core.noise)]):
            network = _share(model, stacked[rows, :unseen], learned[rows, :unseen], labels[:unseen])
            network = round(network * unseen / (unseen + PRIOR_BAGS), 1)
            core.shares[side:] = torch.tensor([(1 - own) * (1 - network), own * (1 - network), network])
        # The network has seen the other bags, so there the stacks stand in for it.
        learned = torch.cat([learned[:, :unseen], stacked[:, unseen:]], 1)
        outputs = core.mix(torch.cat([clean[None], hardened[1:]]).flatten(0, 1), noisy, learned.flatten(0, 1))

        if not model.labels.classifies:
            sizes = torch.from_numpy(np.tile(bags.sizes, len(levels))).to(model.device)
            judged = unseen if unseen >= ENOUGH_BAGS else count
            weights = torch.zeros_like(stacked[..., 0])
            weights[:, :judged] = 1 / max(1, copies)
            weights[0, :judged] = 1
            clues, errors = core.clues(outputs, noisy[:, -1], sizes), (outputs - labels.repeat(len(levels), 1)).abs()
            for target, own in enumerate(core.error_weights):
                own.copy_(_fit_error_weights(clues[:, target], errors[:, target], weights.flatten()))
            model.calibration.fit(
                (errors / core.error_scales(outputs, noisy[:, -1], sizes))[:judged] * (1 + 3 / judged)
            )
            model.labels.fit_lift(outputs[:count], bags.targets)
        if len(parts.fitting) > count:
            centre, done = labels.mean(0), 0

            def blocks() -> Iterable[tuple[Features, Tensor]]:
                nonlocal done
                everything = model.labels.encode(parts.fitting.targets) - centre
                for block in map(model.encoder, parts.fitting.blocks()):
                    yield core.features(core.views(block)), everything[done : done + len(block)]
                    done += len(block)

            refit_stack(core.clean, terms, blocks())
    chosen |= {
        "network_share": core.shares[0, 2].item(),
        "noisy_network_share": core.shares[1, 2].item(),
        "noisy_share": share,
    }
    chosen |= {f"{term.part}_{term.kernel}": round(term.weight.mean().item(), 2) for term in terms}
    return Fit(model, chosen, model.decode(outputs[:unseen]))
