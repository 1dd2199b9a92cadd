"""Tuning and fitting the ridge models from sums of products, whose size does not depend on the number of bags."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from phasenet.models import BagModel
from phasenet.models.ridge import RidgeModel
from phasenet.models.settings import TwoLevelSettings
from phasenet.nn.frequencies import median_bandwidth
from phasenet.training.job import Fit, Job
from phasenet.training.source import Source

__all__ = ["RidgePath", "RidgeSearch", "fit_ridge", "moments"]

LEFT_OUT_BAGS = 4096  # at most, evenly spaced among the training bags


def moments(features: Tensor, targets: Tensor) -> Tensor:
    """Return ZᵀZ in float64, for Z = [1, features, targets]. Those of several blocks of rows add up."""
    rows = torch.cat([torch.ones_like(targets[:, :1]), features, targets], 1).double()
    return rows.T @ rows


class RidgePath:
    """Minimises ‖y − b − Fw‖² + λ‖w‖² for every λ from one factorisation.

    Attributes:
        solutions: [b; w], of shape ``(L, 1 + p, T)``.
    """

    def __init__(self, sums: Tensor, outputs: int, penalties: Tensor) -> None:
        self.count, means = sums[0, 0], sums[0, 1:] / sums[0, 0]
        centred = sums[1:, 1:] - torch.outer(sums[0, 1:], means)
        values, self.vectors = torch.linalg.eigh(centred[:-outputs, :-outputs])
        self.centre, self.damped = means[:-outputs], values.clamp_(min=0) + penalties[:, None]
        shrunk = self.vectors.T @ centred[:-outputs, -outputs:] / self.damped[..., None]
        weights = torch.einsum("pq,lqt->lpt", self.vectors, shrunk)
        self.solutions = torch.cat([(means[-outputs:] - self.centre @ weights)[:, None], weights], 1)

    def left_out_errors(self, features: Tensor, targets: Tensor) -> Tensor:
        """Return each λ's mean squared error on some of the fitted rows, had each been left out in turn."""
        features = features.double()
        leverages = 1 / self.count + (1 / self.damped) @ ((features - self.centre) @ self.vectors).square_().T
        residuals = targets - torch.einsum("np,lpt->lnt", features, self.solutions[:, 1:]) - self.solutions[:, :1]
        # Near a perfect fit both sides of the ratio are rounding, so such a fit counts as a very bad one.
        return (residuals.square_().mean(2) / (1 - leverages).square()).where(leverages < 1 - 1e-6, 1e6).mean(1)


def _squared_errors(sums: Tensor, solutions: Tensor) -> Tensor:
    """Return each solution's mean squared error on the rows that the sums are of."""
    count, _, outputs = solutions.shape
    residual = torch.cat([solutions, -torch.eye(outputs).to(solutions).expand(count, -1, -1)], 1)
    return (torch.einsum("pq,lqt->lpt", sums, residual) * residual).sum((1, 2)) / (sums[0, 0] * outputs)


class _Candidate(NamedTuple):
    """A choice of bandwidths, its sums on the training and on the validation bags, and some training bags' features."""

    chosen: dict[str, float]
    core: RidgeModel
    sums: list[Tensor]
    rows: Tensor


def fit_ridge(model: BagModel, job: Job) -> Fit:
    """Choose the settings on the validation bags, and then take those bags in too."""
    search = RidgeSearch(model, cast(RidgeModel, model.core), job)
    fitted = Fit(model, search.choose(), model.prediction(job.parts.validation), job.parts.validation)
    search.refit()
    return fitted


class RidgeSearch:
    """The search for a ridge model's bandwidths and penalty.

    Every bandwidth rescales the same random draw, and its features are computed once.
    """

    def __init__(self, model: BagModel, core: RidgeModel, job: Job) -> None:
        self.model, self.core, self.seed = model, core, job.seed
        self.sources = [Source(job.parts.train, model), Source(job.parts.validation, model)]
        self.penalties = torch.tensor(core.settings.penalties, dtype=torch.float64, device=model.device)
        self.outputs, self.step = model.schema.num_outputs, -(-len(job.parts.train) // LEFT_OUT_BAGS)

    @torch.no_grad()
    def choose(self) -> dict[str, Any]:
        """Return the settings with the least held-out error, and fit the core to the training bags with them."""
        model, train = self.model, self.sources[0].subset
        self.left_out_targets = self.sources[0].targets[:: self.step]
        self.sample = self.core.first_input(model.encoder(train.sample_bags(512)))
        median, least = median_bandwidth(self.sample.points), torch.inf
        for bandwidth in self.core.settings.bandwidths:
            for chosen, candidate, (fitting, held_out), rows in self._candidates(bandwidth * median):
                path = RidgePath(fitting, self.outputs, self.penalties)
                solutions = path.solutions
                errors = _squared_errors(held_out, solutions)
                if train.dataset.groups is None:
                    # Independent training bags have a say too. Their few extreme ones show which fits run wild.
                    errors = errors + path.left_out_errors(rows, self.left_out_targets)
                # Near ties go to the smaller weights: huge ones blow up on bags beyond the training range.
                error, best = (errors * (1 + solutions[:, 1:].square().sum((1, 2))) ** 0.001).min(0)
                if error < least:
                    least, self.sums = error.item(), fitting + held_out
                    state = {**copy.deepcopy(candidate.state_dict()), "weights": solutions[best]}
                    self.chosen = {"bandwidth": bandwidth, **chosen, "penalty": self.penalties[best].item()}
        self.core.load_state_dict(state)
        self.sharpness = self._sharpness() if model.schema.classes else 1.0
        self.core.weights *= self.sharpness
        return self.chosen

    def refit(self) -> None:
        """Solve again on the training and validation bags together."""
        path = RidgePath(self.sums, self.outputs, self.penalties.new_tensor([self.chosen["penalty"]]))
        self.core.weights.copy_(self.sharpness * path.solutions[0])

    def _sharpness(self) -> float:
        source = self.sources[1]
        outputs = torch.cat([self.core(source.take(part)[0]) for part in source.parts])
        return self.model.labels.sharpness(outputs, source.targets, len(outputs))

    def _candidates(self, bandwidth: float) -> list[_Candidate]:
        """Go through the bags once for all the second-level choices."""
        self.core.layer.reset_parameters(bandwidth, torch.Generator().manual_seed(self.seed))
        zero, shape = self.penalties.new_zeros(()), (len(self.left_out_targets), len(self.core.weights) - 1)
        # Made beforehand: small tensors that are kept between large blocks would pin the blocks' memory.
        candidates = [_Candidate(*choice, [zero, zero], zero.new_empty(shape)) for choice in self._second_levels()]
        for side, source in enumerate(self.sources):
            for part in source.parts:
                bags, targets = source.take(part)
                summary = self.core.summarise(bags)
                for candidate in candidates:
                    features = candidate.core.features(summary)
                    candidate.sums[side] = candidate.sums[side] + moments(features, targets)
                    if side == 0:
                        kept = slice(-(-part.start // self.step), -(-part.stop // self.step))
                        candidate.rows[kept] = features[-part.start % self.step :: self.step]
        return candidates

    def _second_levels(self) -> Iterator[tuple[dict[str, float], RidgeModel]]:
        settings = self.core.settings
        if not isinstance(settings, TwoLevelSettings):
            yield {}, self.core
            return
        features = self.core.layer(self.sample)
        self.core.outer_centre.copy_(features.mean(0))
        median = median_bandwidth(features, pairs=1024)
        for bandwidth in settings.outer_bandwidths:
            candidate = copy.deepcopy(self.core)
            assert candidate.outer is not None
            candidate.outer.reset_parameters(bandwidth * median, torch.Generator().manual_seed(self.seed + 2**31))
            yield {"outer_bandwidth": bandwidth}, candidate
