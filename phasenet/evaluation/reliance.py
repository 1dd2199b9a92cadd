"""What a model's accuracy rests on, found by giving each bag a part of another bag."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from phasenet.evaluation.scores import errors
from phasenet.models import BagModel
from phasenet.nn.layers import phase
from phasenet.tables.dataset import Subset

__all__ = ["reliance"]

MOST_FEATURES = 256  # each costs a prediction


@torch.no_grad()
def reliance(model: BagModel, test: Subset) -> dict[str, Any]:
    """Return the rise in error when each feature comes from another bag, and the phases' share of the accuracy.

    That share is a Shapley value: the fall in error from restoring the phases, averaged over whether the amplitudes
    are restored, as a part of the fall from restoring both. It is ``None`` if that does not lower the error.
    """
    rng = np.random.default_rng(0)
    test = test[rng.permutation(len(test))[:1024]]
    bags = model.encoder(next(test.blocks()))
    targets, sizes = test.targets[: len(bags)], bags.sizes

    def error(outputs: Tensor) -> float:
        return float(errors(model.decode(outputs), targets))

    summary = model.core.summarise(bags)
    angle, amplitude = phase(summary.cf), torch.hypot(*summary.cf.unbind(-1))[..., None]
    both, phases, amplitudes, neither = (
        error(model.core.head(summary._replace(cf=angle.roll(p, 0) * amplitude.roll(a, 0))))
        for p in (0, 1)
        for a in (0, 1)
    )
    share = ((neither - phases) + (amplitudes - both)) / (2 * (neither - both)) if neither > both else None

    # The bag before each one lends its points, repeated or cut short as needed.
    rank = torch.arange(len(bags.points), device=bags.device) - bags.per_point(bags.offsets[:-1])
    lent = bags.points[bags.per_point(bags.offsets[:-1].roll(1)) + rank % bags.per_point(sizes.roll(1))]
    rises, points = {}, bags.points.clone()
    for column, name in enumerate(model.schema.names[:MOST_FEATURES]):
        points[:, column] = lent[:, column]
        rises[name] = error(model.run([bags.with_points(points)])) - both
        points[:, column] = bags.points[:, column]
    return {"features": rises, "phase_share": None if share is None else min(1.0, max(0.0, share))}
