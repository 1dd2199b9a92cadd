"""What a model's accuracy rests on, found by giving each bag a part of another bag."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phasenet.evaluation.scores import errors
from phasenet.models import BagModel
from phasenet.models.core import Summary
from phasenet.nn.layers import phase
from phasenet.tables.dataset import Subset

__all__ = ["reliance"]

MOST_FEATURES = 256  # each costs a prediction


def _mixed(summary: Summary, phases: int, amplitudes: int) -> Summary:
    """Take each from the bag that many places before. Of K, symmetric noise changes only the even part."""

    def waves(cf: Tensor) -> Tensor:
        return phase(cf).roll(phases, 0) * torch.hypot(*cf.unbind(-1))[..., None].roll(amplitudes, 0)

    def cumulants(pairs: Tensor) -> Tensor:
        even = pairs.mean(-1, keepdim=True)
        return (pairs - even).roll(phases, 0) + even.roll(amplitudes, 0)

    spectra = {name: waves(cf) for name, cf in summary.spectra.items()}
    even_and_odd = {name: cumulants(own) for name, own in summary.cumulants.items()}
    return replace(summary, cf=waves(summary.cf), spectra=spectra, cumulants=even_and_odd)


@torch.no_grad()
def reliance(model: BagModel, test: Subset) -> dict[str, Any]:
    """Return the rise in error when each feature comes from another bag, and the phases' share of the accuracy.

    That share is a Shapley value: the fall in error from restoring the phases, averaged over whether the amplitudes
    are restored, as a part of the fall from restoring both. It is ``None`` if that does not lower the error.
    """
    rng = np.random.default_rng(0)
    test = test[rng.permutation(len(test))[:1024]]
    bags, schema = next(test.blocks()).to(model.device), model.schema
    targets, sizes = test.targets[: len(bags)], bags.sizes

    def error(outputs: Tensor) -> float:
        return float(errors(model.decode(outputs), targets))

    summary = model.core.summarise(model.encoder(bags))
    both, phases, amplitudes, neither = (error(model.core.head(_mixed(summary, p, a))) for p in (0, 1) for a in (0, 1))
    share = ((neither - phases) + (amplitudes - both)) / (2 * (neither - both)) if neither > both else None

    # The bag before each one lends its points, repeated or cut short as needed.
    rank = torch.arange(len(bags.points), device=bags.device) - bags.per_point(bags.offsets[:-1])
    lent = bags.points[bags.per_point(bags.offsets[:-1].roll(1)) + rank % bags.per_point(sizes.roll(1))]
    rises, points = {}, bags.points.clone()
    for name in [name for name in schema.names if name not in (schema.weight, *schema.errors.values())][:MOST_FEATURES]:
        column = schema.names.index(name)
        points[:, column] = lent[:, column]
        rises[name] = error(model.outputs(bags.with_points(points))) - both
        points[:, column] = bags.points[:, column]
    return {"features": rises, "phase_share": None if share is None else min(1.0, max(0.0, share))}
