"""Fitting ``auto``. No bag is held out of its stacks: their left-out predictions choose, mix and calibrate."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from phasenet.datasets import Parts, Subset
from phasenet.models import BagModel
from phasenet.models.auto import LEAST_LEVEL, AutoModel
from phasenet.models.core import Core
from phasenet.models.stack import Features, Stack
from phasenet.nn.noise import Family, with_training_noise
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats
from phasenet.training.blurring import Blurred, with_blurred_copies
from phasenet.training.caution import fit_caution
from phasenet.training.job import Fit, Job
from phasenet.training.mixing import Opinions, fit_intervals, fit_mix
from phasenet.training.network import fit_network
from phasenet.training.stacking import Plan, Rows, Term, fit_stack, refit_stack

__all__ = ["fit_auto"]

MOST_BAGS = 3000  # that the choices are made on. The clean stack is then solved again on all
NOISY_ROWS, NOISY_POINTS = 4800, 900_000  # each bag gets 2 to 20 noisy copies, up to about these totals
FAMILIES: list[Family] = ["gaussian", "student_t"]  # the copies take turns, since K is sensitive to the noise's tails
LANDMARKS = 1600

CLEAN_PLAN: Plan = {
    "all": (LANDMARKS, ["gaussian"]),
    "coarse": (256, ["linear", "gaussian"]),
    "fine": (LANDMARKS, ["gaussian", "laplace"]),
    "sharp": (LANDMARKS, ["gaussian"]),
    "tails": (512, ["gaussian"]),
    "columns": (512, ["gaussian"]),
    "given": (512, ["linear", "gaussian"]),
    "few": (64, ["gaussian"]),
    "several": (128, ["gaussian"]),
    "rare": (128, ["linear"]),
}
CLEAN_VIEWS = {"sharp", "outliers"}  # that the noisy stack does not read
NOISY_PLAN: Plan = {"all": (1024, ["gaussian"]), "coarse": (192, ["linear", "gaussian"]), "few": (64, ["gaussian"])}


def _blocks(model: BagModel, bags: Subset) -> Iterator[tuple[slice, Bags]]:
    done = 0
    for block in bags.blocks():
        yield slice(done, done + len(block)), model.encoder(block)
        done += len(block)


def _look(
    model: BagModel, bags: Subset, levels: Floats, unseen: int, rng: np.random.Generator
) -> tuple[Features, Tensor]:
    """Return the features of copies of the bags at some noise levels, and the network's opinion of the first bags."""
    core, learned = (
        cast(AutoModel, model.core),
        model.labels.mean.new_empty(len(levels), unseen, model.labels.count).float(),
    )
    features: Features = {}
    for number, (copy, family) in enumerate(zip(levels, cycle(FAMILIES))):
        for rows, block in _blocks(model, bags):
            block = with_training_noise(block, copy[rows], model.encoder.noisy, rng, family) if number else block
            for view, own in core.features(core.views(block, set(features) - CLEAN_VIEWS if number else None)).items():
                if view not in features:  # made at once: small tensors kept between large blocks would pin their memory
                    features[view] = own.new_empty(
                        len(bags) * (1 if view in CLEAN_VIEWS else len(levels)), own.shape[1]
                    )
                features[view][number * len(bags) :][rows] = own
            if rows.start < unseen:
                learned[number, rows] = core.learned(Core.summarise(core, block[: unseen - rows.start]))
    return features, learned


def _fit_side(
    model: BagModel,
    stack: Stack,
    plan: Plan,
    features: Features,
    targets: Tensor,
    bags: Subset,
    rng: np.random.Generator,
) -> tuple[Tensor, list[Term]]:
    """Fit a stack to the first copies of the bags, which have targets, and return its left-out outputs for each."""
    order = rng.permutation(len(targets))
    numbers, index = order % len(bags), torch.from_numpy(order).to(model.device)
    groups = np.unique(bags.groups, return_inverse=True)[1][numbers]
    views = {view for name in plan.keys() & stack.parts for view in stack.parts[name].views}
    take = features.pop if len(targets) > len(bags) else features.get  # the noisy stack is the last to need them
    shuffled = {view: cast(Tensor, take(view))[index] for view in views}
    rows = Rows(shuffled, targets[index], model.labels, numbers, groups)
    left_out, terms = fit_stack(stack, rows, plan)
    return left_out[index.argsort()].unflatten(0, (-1, len(bags))), terms


def _fit_stacks(model: BagModel, bags: Subset, unseen: int, rng: np.random.Generator) -> tuple[Opinions, list[Term]]:
    core, count, labels = cast(AutoModel, model.core), len(bags), model.labels.encode(bags.targets)
    copies = np.clip(min(NOISY_ROWS // count, NOISY_POINTS // bags.sizes.sum()), 2, 20) if core.noise else 0
    levels = np.concatenate([np.zeros((1, count)), rng.exponential(core.noise / 2, (copies, count))])
    features, learned = _look(model, bags, levels, unseen, rng)
    evidence = features["evidence"][:count]
    clean, terms = _fit_side(model, core.clean, CLEAN_PLAN, features, labels, bags, rng)
    if not core.noise:
        return Opinions(bags, labels, clean, clean, torch.zeros_like(clean[..., 0]), learned, evidence), terms
    logs = torch.from_numpy(np.log(levels + LEAST_LEVEL)).to(labels).view(-1, 1)
    targets = torch.cat([labels.repeat(len(levels), 1), logs], 1)
    noisy, _ = _fit_side(model, core.noisy, NOISY_PLAN, features, targets, bags, rng)
    return Opinions(bags, labels, clean, noisy[..., :-1], noisy[..., -1], learned, evidence), terms


def _weights(core: AutoModel, terms: list[Term]) -> dict[str, Any]:
    """Return each part's weight in the prediction for a clean bag."""
    clean, noisy, network = core.shares[0].tolist()
    weights = {f"{term.kernel}_kernel_on_{term.part}": clean * term.weight.mean().item() for term in terms}
    weights |= {"noisy_stack": noisy, "network": network}
    return {f"weight_of_{name}": round(weight, 2) for name, weight in weights.items()}


def fit_auto(model: BagModel, job: Job) -> Fit:
    """Train the network on all but the validation bags, fit the stacks to all the bags, and mix the three."""
    core, parts, rng = cast(AutoModel, model.core), job.parts, np.random.default_rng(job.seed)
    if model.schema.errors:
        sample = parts.train.thinned_bags()
        parts = replace(
            parts, **{name: with_blurred_copies(own, sample, rng) for name, own in vars(parts).items() if own}
        )
    everything, train = parts.fitting, parts.train + parts.calibration if parts.calibration else parts.train
    model.fit_encoding(everything, transform=True)
    chosen = fit_network(model, replace(job, parts=Parts(train, parts.validation, None))).chosen

    unseen = parts.validation[rng.permutation(len(parts.validation))[: MOST_BAGS // 3]]
    bags = unseen + train[rng.permutation(len(train))[: MOST_BAGS - len(unseen)]]
    with torch.no_grad():
        points = model.encoder.sample(everything)
        core.views.fit(points, torch.Generator().manual_seed(job.seed))
        opinions, terms = _fit_stacks(model, bags, len(unseen), rng)
        outputs = fit_mix(model, opinions)
        if not model.labels.classifies:
            fit_intervals(model, opinions, outputs)
            model.labels.fit_lift(outputs[0], bags.targets)
        if len(everything) > len(bags):
            labels = model.labels.encode(everything.targets)
            blocks = ((core.features(core.views(block)), labels[rows]) for rows, block in _blocks(model, everything))
            landmarks, _ = _look(model, bags[:LANDMARKS], np.zeros((1, LANDMARKS)), 1, rng)
            refit_stack(core.clean, terms, CLEAN_PLAN, landmarks, blocks)
    fit_caution(model, everything, job.seed)
    kept = np.flatnonzero(~unseen.levels.any(1)) if isinstance(unseen, Blurred) else slice(None)
    return Fit(model, chosen | _weights(core, terms), model.decode(outputs[0, : len(unseen)])[kept], unseen[kept])
