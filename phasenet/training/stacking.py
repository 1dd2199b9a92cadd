"""Fitting a stack's parts, and weighting them by their predictions for left-out groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phasenet.models.labels import Labels
from phasenet.models.stack import KERNELS, Features, Part, Stack
from phasenet.ops.tensors import Integers
from phasenet.training.kernel_ridge import PENALTIES, KernelPath, group_blocks, whitener

__all__ = ["Plan", "Rows", "Term", "fit_stack", "refit_stack"]

Plan = dict[str, tuple[int, list[str]]]  # for each part, its most landmarks and its kernels

SCREENED = {"few": 3, "several": 12, "rare": 12}  # the features that these parts keep
# A light penalty would play like directions against each other, and some rare points would then count the wrong way.
LEAST_PENALTIES = {"rare": 5.0}
SCREENING_FOLDS = 5
RESAMPLES, ROUNDS = 64, 10
LEAST_WEIGHT = 0.04
NYSTROM_LANDMARKS = 800


@dataclass(frozen=True)
class Rows:
    """Bags, or copies of them, in random order, since the first ones become landmarks.

    Attributes:
        labels: The model's, which are the first columns.
        bags: Numbers each row's bag, from 0.
        groups: Likewise its group, which is left out as a whole.
    """

    features: Features
    targets: Tensor
    labels: Labels
    bags: Integers
    groups: Integers

    @property
    def heads(self) -> list[slice]:
        """The columns of the targets that are weighted together: all the classes, or any other one alone."""
        classes = self.labels.count * self.labels.classifies
        return [slice(classes)] * bool(classes) + [slice(i, i + 1) for i in range(classes, self.targets.shape[1])]

    def sharpened(self, outputs: Tensor) -> tuple[Tensor, float]:
        """Return fitted outputs with any classes' columns turned into logits, and the factor that does it."""
        if not self.labels.classifies:
            return outputs, 1.0
        own, rest = outputs.tensor_split([self.labels.count], 1)
        factor = self.labels.sharpness(own, self.targets[:, : self.labels.count], int(self.bags.max()) + 1)
        return torch.cat([factor * own, rest], 1), factor

    def errors(self, outputs: Tensor) -> Tensor:
        """Return the errors of fitted outputs. Those of classes are in their probabilities."""
        own, rest = self.sharpened(outputs)[0].tensor_split([self.labels.count], 1)
        return torch.cat([own.softmax(1) if self.labels.classifies else own, rest], 1) - self.targets

    @cached_property
    def centred(self) -> Tensor:
        return (self.targets - self.targets.mean(0)).double()

    @cached_property
    def blocks(self) -> list[Tensor]:
        return group_blocks(self.groups, self.targets.device)

    @cached_property
    def resamples(self) -> Tensor:
        """Each row's weight in each draw of a Bayesian bootstrap over the bags."""
        draws = np.random.default_rng(0).standard_exponential((RESAMPLES, self.bags.max() + 1))
        return torch.from_numpy(draws[:, self.bags]).to(self.centred)


class Term(NamedTuple):
    """One kernel of one part. The tensors have a last axis for the targets."""

    part: str
    kernel: str
    left_out: Tensor
    coefficients: Tensor
    penalty: Tensor
    weight: Tensor


def _numbers(kernels: Iterable[str]) -> list[int]:
    return [list(KERNELS).index(kernel) for kernel in kernels]


def _typical_distance(rows: Tensor) -> Tensor:
    squares = torch.cat([(rows[:512] - rows[:512].roll(shift, 0)).square().sum(1) for shift in (1, 2, 3, 5)])
    return squares.where(squares > 1e-10, torch.nan).nanmedian().sqrt().nan_to_num(torch.inf)


def _set_up(part: Part, features: Features, landmarks: int) -> None:
    """Give each view an equal say and a median distance of 1, and take the first rows for landmarks."""
    gains, own = [], {view: features[view] for view in part.views}
    for view, rows in ({"chosen": part.inputs(features)} if len(part.chosen) else own).items():
        # Unlike values of φ or K along like directions, each column's facts have units of their own.
        units = "columns" in part.views if len(part.chosen) else view == "columns"
        gain = 1 / (rows.std(0) + 1e-4) if units else torch.ones_like(rows[0])
        gains.append(gain / _typical_distance(rows[:512] * gain))
    part.centre, part.gain = torch.cat([rows.mean(0) for rows in own.values()]), torch.cat(gains) / len(gains) ** 0.5
    part.centre = part.centre[part.chosen] if len(part.chosen) else part.centre
    part.landmarks = part.place({view: features[view][:landmarks] for view in part.views})


def _terms(name: str, part: Part, rows: Rows, landmarks: int, kernels: list[str]) -> list[Term]:
    """Fit each kernel, with its penalties averaged by the likelihood of their left-out errors."""
    _set_up(part, rows.features, landmarks)
    terms, count, places = [], rows.bags.max() + 1, part.place(rows.features)
    matrices = list(part.similarities(places.double() if len(places) <= landmarks else places, _numbers(kernels)))
    del places
    for kernel, matrix in zip(kernels, matrices, strict=True):
        path = KernelPath(matrix, rows.centred)
        left_out = path.left_out(rows.blocks).double()
        errors = (left_out - rows.centred).square().sum(1).nan_to_num(1e300)
        for head in rows.heads:
            errors[:, head] = errors[:, head].mean(1, keepdim=True)
        errors[LEAST_PENALTIES.get(name, 0) > PENALTIES] = torch.inf
        shares = (-count / 2 * (errors + 1e-300).log()).softmax(0)
        left_out, coefficients = ((own.nan_to_num() * shares[:, None]).sum(0) for own in (left_out, path.coefficients))
        terms.append(
            Term(name, kernel, left_out, coefficients, (path.penalties.double().log() @ shares).exp(), shares[0])
        )
    return terms


def _screened_terms(name: str, part: Part, rows: Rows, landmarks: int, kernels: list[str]) -> list[Term]:
    """Keep the first view's features that go most with the labels. A row is left out of that choice too."""
    values, labels = rows.features[part.views[0]], rows.centred[:, : rows.labels.count].float()
    standardised = (values - values.mean(0)) / (values.std(0) + 1e-4)
    kept = torch.arange(values.shape[1], sum(rows.features[view].shape[1] for view in part.views), device=values.device)
    fits: dict[tuple[int, ...], list[Term]] = {}

    def fit(seen: Tensor) -> list[Term]:
        strengths = (standardised[seen].T @ (labels[seen] - labels[seen].mean(0))).square().sum(1)
        part.chosen = torch.cat([strengths.argsort(descending=True, stable=True)[: SCREENED[name]].sort().values, kept])
        if (key := tuple(part.chosen.tolist())) not in fits:
            fits[key] = _terms(name, part, rows, landmarks, kernels)
        _set_up(part, rows.features, landmarks)
        return fits[key]

    folds = torch.from_numpy(rows.groups % SCREENING_FOLDS).to(values.device)
    left_out = rows.centred.new_zeros(len(kernels), *rows.centred.shape)
    for fold in folds.unique():
        left_out[:, folds == fold] = torch.stack([term.left_out[folds == fold] for term in fit(folds != fold)])
    return [term._replace(left_out=own) for term, own in zip(fit(folds >= 0), left_out, strict=True)]


def _weights(errors: Tensor, resamples: Tensor) -> Tensor:
    """Pick terms greedily, with replacement, on each resample, given their errors of shape ``(terms, rows, T)``."""
    products = torch.einsum("bn,npq->bpq", resamples, torch.einsum("pnt,qnt->npq", errors, errors))
    counts = products.new_zeros(products.shape[:2])
    for _ in range(ROUNDS):
        rises = 2 * (products @ counts[..., None])[..., 0] + products.diagonal(dim1=1, dim2=2)
        counts += torch.nn.functional.one_hot(rises.argmin(1), len(errors))
    weights = counts.mean(0) / ROUNDS
    weights = weights * (weights >= LEAST_WEIGHT)
    return weights / weights.sum()


def fit_stack(stack: Stack, rows: Rows, plan: Plan) -> tuple[Tensor, list[Term]]:
    """Fit a stack, and return its left-out predictions and the terms that have any weight."""
    terms = []
    for name in filter(plan.__contains__, stack.parts):
        landmarks, kernels = plan[name]
        if len(rows.bags) > landmarks:  # for as many landmarks, Nyström's method costs more than the exact one
            landmarks = min(landmarks, max(NYSTROM_LANDMARKS, len(rows.bags) // 5))
        terms += (_screened_terms if name in SCREENED else _terms)(name, stack.parts[name], rows, landmarks, kernels)
    left_out = torch.stack([term.left_out for term in terms]) + rows.targets.mean(0)
    weights, errors = torch.zeros_like(left_out[:, 0]), torch.stack([rows.errors(own) for own in left_out])
    for head in rows.heads:
        weights[:, head] = _weights(errors[..., head], rows.resamples)[:, None]
    terms = [term._replace(weight=weight) for term, weight in zip(terms, weights, strict=True) if weight.any()]
    _install(stack, terms)
    outputs, stack.gain[: rows.labels.count] = rows.sharpened((left_out * weights[:, None]).sum(0))
    stack.bias.copy_(rows.targets.mean(0))
    return outputs.float(), terms


def _install(stack: Stack, terms: list[Term]) -> None:
    for name, part in stack.parts.items():
        if own := [term for term in terms if term.part == name]:
            part.use(
                _numbers(term.kernel for term in own), torch.stack([term.coefficients * term.weight for term in own])
            )
        else:
            part.clear()
    stack.to(stack.bias.device)


def refit_stack(
    stack: Stack, terms: list[Term], plan: Plan, landmarks: Features, blocks: Iterable[tuple[Features, Tensor]]
) -> None:
    """Solve again, with all the landmarks that the plan allows, in one pass over any number of bags and targets."""
    bases, sums = [], [[stack.bias.new_zeros(1, 1)] * 2 for _ in terms]
    for term in terms:
        part = stack.parts[term.part]
        part.landmarks = part.place(landmarks)[: plan[term.part][0]].clone()
        bases.append(whitener(next(part.similarities(part.landmarks, _numbers([term.kernel])))))
    for features, targets in blocks:
        kernels = (own for part in stack.used for own in part.similarities(part.place(features), part.numbers))
        for own, basis, kernel in zip(sums, bases, kernels, strict=True):
            rows = kernel @ basis
            own[:] = own[0] + rows.T @ rows, own[1] + rows.T @ (targets - stack.bias).float()
    refitted = []
    for term, basis, (squares, products) in zip(terms, bases, sums, strict=True):
        values, vectors = torch.linalg.eigh(squares)
        weights = vectors @ (vectors.T @ products / (values.clamp(min=0)[:, None] + term.penalty))
        refitted.append(term._replace(coefficients=basis.double() @ weights))
    _install(stack, refitted)
