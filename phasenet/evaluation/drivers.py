"""Which kinds of point raise and lower a model's predictions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasenet.models import BagModel
from phasenet.ops.tensors import Floats
from phasenet.tables.dataset import Subset

__all__ = ["Drivers", "Side", "drivers", "side"]

MOST_BAGS, MOST_POINTS = 512, 50_000  # in all, that are explained; and that stand for all the points
MOST_SIDES, MOST_TRAITS = 6, 4
FEWEST_POINTS = 80
LEAST_PUSH = 0.2  # of a side that is worth describing, over the strongest one's
# A trait moves the mean rank, from 0 to 1, or the mean distance from the middle rank, by at least this much.
LEAST_SHIFT, LEAST_SPREADING = 0.15, 0.08


class Side(NamedTuple):
    """The points that push a prediction hardest in one way.

    Attributes:
        traits: For the columns that set them apart most, "high", "low", "extreme" or "middling".
        share: Theirs, of all the points.
    """

    title: str
    points: Floats
    traits: dict[str, str]
    share: float

    @property
    def description(self) -> str:
        """What is said of these points, as in "those that raise y have high x"."""
        traits = ", ".join(f"{word} {name}" for name, word in self.traits.items())
        return f"that {self.title} " + (f"have {traits}" if traits else "stand out in no one column")


class Drivers(NamedTuple):
    """Each side, beside a sample of all the points. Their columns are a model's, in the features' own units."""

    names: list[str]
    everything: Floats
    sides: list[Side]


def _pushes(model: BagModel, bags: Subset, count: int) -> tuple[Floats, Floats]:
    """Return some bags' points, and their influences on scales that hold for bags of any size and certainty."""
    raw = bags.sample_bags(count)
    block, found = next(model.influences(raw))
    found = found * block.per_point(block.sizes)[:, None]
    if model.labels.classifies:
        found = found / block.per_point(found.new_tensor(1 + 1e-9 - model.prediction(raw).values))
    present = slice(None) if block.weights is None else block.weights > 0
    points = model.encoder.restored(block.points, block.points)[0]
    return points[present].numpy(force=True), found[present].double().numpy(force=True)


def side(title: str, points: Floats, pushes: Floats, ordered: Floats, names: list[str]) -> Side:
    """Describe the fewest points that hold half of the squared pushes, given each column's values in order."""
    order = np.argsort(-pushes)
    squares = np.cumsum(pushes[order].clip(0) ** 2)
    chosen = points[order[: max(min(FEWEST_POINTS, len(order) // 20 + 1), squares.searchsorted(squares[-1] / 2))]]

    def ranks(values: Floats) -> NDArray[np.float64]:
        both = [
            own.searchsorted(column) + own.searchsorted(column, "right")
            for own, column in zip(ordered.T, values.T, strict=True)
        ]
        return np.array(both) / (2 * len(ordered)) - 0.5

    own = ranks(chosen[:: 1 + len(chosen) // 2000])
    shifts, spreadings = own.mean(1), abs(own).mean(1) - abs(ranks(ordered[:: 1 + len(ordered) // 200])).mean(1)
    one_way = abs(shifts) > np.maximum(LEAST_SHIFT, abs(own).mean(1) / 2)
    strengths = np.where(one_way, abs(shifts), abs(spreadings) * (abs(spreadings) > LEAST_SPREADING))
    words = np.where(one_way, np.where(shifts > 0, "high", "low"), np.where(spreadings > 0, "extreme", "middling"))
    leading = [i for i in np.argsort(-strengths)[:MOST_TRAITS] if strengths[i] > strengths.max() / 2]
    return Side(title, chosen, {names[i]: str(words[i]) for i in leading}, len(chosen) / len(points))


def drivers(trials: Sequence[tuple[BagModel, Subset]]) -> Drivers:
    """Find the points that drive the first target, or each class, among models' held-out bags."""
    model = trials[0][0]
    found = [_pushes(*trial, MOST_BAGS // len(trials) + 1) for trial in trials]
    points, pushes = (np.concatenate(own) for own in zip(*found, strict=True))
    schema, names = model.schema, model.encoder.names[: model.schema.width]
    if schema.classes:
        sides = {f"speak for {name}": own for name, own in zip(schema.classes[:MOST_SIDES], pushes.T, strict=False)}
    else:
        sides = {f"raise {schema.targets[0]}": pushes[:, 0], f"lower {schema.targets[0]}": -pushes[:, 0]}
    ordered = np.sort(points[np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]], 0)
    strengths = {title: np.linalg.norm(own.clip(0)) for title, own in sides.items()}
    strong = [title for title in sides if strengths[title] >= LEAST_PUSH * max(strengths.values())]
    return Drivers(names, ordered, [side(title, points, sides[title], ordered, names) for title in strong])
