"""Saying in words how new bags differ from the training bags."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from phasenet.models.novelty import FLAG, Novelty
from phasenet.nn.encoder import Encoder
from phasenet.ops.tensors import Floats, Integers

__all__ = ["Findings", "Review"]

MOST_COLUMNS = 3  # that a reason names
USUAL_SHARE = 0.02  # of flagged bags, allowing for the error of a p-value that is set from few bags
# For the bags to differ as a whole: their number, their shift in standard deviations, and its test's level.
FEWEST_BAGS, LEAST_SHIFT, SHIFT_LEVEL = 10, 0.5, 0.001
_SHAPE = ("{} has another shape",) * 2
_FACTS = ("{} is lower", "{} is higher"), ("{} has less spread", "{} has more spread"), _SHAPE, _SHAPE
_FEW = "too few points"


class Findings(NamedTuple):
    """What a review keeps of a block of bags.

    Attributes:
        far: Flags, with shape ``(B, d)``, the features that are out of range.
        causes: For each flagged bag, its leading signs: twice their position, plus 1 if they are high; or −1.
        shifts: The sum of each sign over the bags, in standard deviations from its mean in training.
    """

    novelty: Floats
    far: NDArray[np.bool_]
    causes: Integers
    shifts: Floats

    @classmethod
    def of(cls, novelty: Novelty | None, p_values: Tensor, far: Tensor, signs: Tensor, surprises: Tensor) -> "Findings":
        """Keep what is needed of some bags' signs, if the model has any."""
        found, flags = p_values.numpy(force=True), far.numpy(force=True)
        causes = np.empty((len(flagged := np.flatnonzero(found < FLAG)), 0), np.int64)
        if novelty is None:
            return cls(found, flags, causes, np.empty(0))
        (centre, spread), alarm = novelty.usual.numpy(force=True), novelty.alarm.item()
        shifts = (signs.numpy(force=True) - centre) / spread
        own, sides = surprises.numpy(force=True)[flagged], shifts[flagged] > 0
        facts = 2 * novelty.widths[0]
        leading = np.argsort(-own[:, :facts], 1, kind="stable")[:, : 2 * MOST_COLUMNS]
        chosen = np.concatenate([leading, np.tile(np.arange(facts, own.shape[1]), (len(own), 1))], 1)
        alarming = np.take_along_axis(own, chosen, 1) >= alarm
        alarming[:, 0] |= ~flags[flagged].any(1) & ~alarming[:, -3:].any(1)  # or only the distance would be named
        causes = np.where(alarming, 2 * chosen + np.take_along_axis(sides, chosen, 1), -1)
        return cls(found, flags, causes, shifts.clip(-3, 3).sum(0, np.float64))


@dataclass(frozen=True)
class Review:
    """How some bags differ from a model's training bags, singly and as a whole."""

    encoder: Encoder
    novelty: Novelty | None
    blocks: list[Findings]

    @cached_property
    def p_values(self) -> Floats:
        """Each bag's novelty."""
        return np.concatenate([block.novelty for block in self.blocks])

    @cached_property
    def out_of_range(self) -> NDArray[np.bool_]:
        """Flags, with shape ``(B, d)``, the features in which a bag is far from every training bag."""
        return np.concatenate([block.far for block in self.blocks])

    @cached_property
    def reasons(self) -> dict[int, tuple[str, ...]]:
        """For each flagged bag's position, the ways in which it differs."""
        flagged, names = np.flatnonzero(self.p_values < FLAG), self.encoder.schema.names
        causes, found = np.concatenate([block.causes for block in self.blocks]), {}
        for bag, own in zip(flagged.tolist(), causes.tolist(), strict=True):
            far = [f"{names[column]} is out of range" for column in self.out_of_range[bag].nonzero()[0][:MOST_COLUMNS]]
            words = [self._phrases[cause] for cause in own]
            # Every fact of a tiny bag is odd, and a column's range says more than its other facts.
            found[bag] = (_FEW, *far) if words[-1:] == [_FEW] else tuple(far) or self._leading(words)
        return found

    def remarks(self) -> list[str]:
        """Say what chance does not explain: flagged bags that are many or far out, and a shift of all the bags."""
        count, flagged, found = len(self.p_values), int((self.p_values < FLAG).sum()), []
        many = flagged > USUAL_SHARE * count + 2.5 * (USUAL_SHARE * count) ** 0.5
        if telling := np.flatnonzero(self.p_values < (FLAG if many else FLAG / count)).tolist():
            counts = Counter(reason for bag in telling for reason in self.reasons[bag]).most_common(5)
            found.append(
                f"{flagged} of {count} bags are unlike the training bags, so do not rely on their predictions: "
                + ", ".join(f"{reason} ({number})" for reason, number in counts)
            )
        if flagged < count / 2 and (words := self._shifted()):
            found.append(f"As a whole, the bags differ from the training bags: {', '.join(words)}")
        if any(words in remark for remark in found for words in ("out of range", "spread")):
            found[-1] += ". If that is unexpected, check the units"
        return found

    def _shifted(self) -> tuple[str, ...]:
        if self.novelty is None or (count := len(self.p_values)) < FEWEST_BAGS:
            return ()
        shifts, (facts, _, labels, *_) = np.sum([block.shifts for block in self.blocks], 0) / count, self.novelty.widths
        shifts[facts : 2 * facts + labels + 2] = 0  # all that follows from the facts alone
        error = (1 / count + 1 / self.novelty.groups.item()) ** 0.5
        least = max(LEAST_SHIFT, NormalDist().inv_cdf(1 - SHIFT_LEVEL / facts / 2) * error)
        order = np.argsort(-abs(shifts))[: (abs(shifts) > least).sum()].tolist()
        return self._leading([self._phrases[2 * sign + (shifts[sign] > 0)] for sign in order])

    def _leading(self, phrases: list[str]) -> tuple[str, ...]:
        distinct = [phrase for phrase in dict.fromkeys(phrases) if phrase]
        general = [phrase for phrase in distinct if phrase in self._phrases[self._general :]]
        return (*general, *[phrase for phrase in distinct if phrase not in general][:MOST_COLUMNS])

    @property
    def _general(self) -> int:
        return 4 * self.novelty.widths[0] if self.novelty else 0

    @cached_property
    def _phrases(self) -> list[str]:
        """For each sign, what it means when it is low and when it is high; and last, nothing."""
        schema, names = self.encoder.schema, self.encoder.names
        pairs = [*product(_FACTS, names[: schema.width]), *product(_FACTS[:1], names[schema.width :])]
        facts = [words.format(name) for pair, name in pairs for words in pair]
        residuals = [f"{name} does not fit the rest" for pair, name in pairs for _ in pair]
        labels = ["below the training labels", "above the training labels"] * schema.num_outputs
        return [
            *facts,
            *residuals,
            *labels,
            "",
            "",
            "",
            "noisier",
            "more points than such bags have",
            "fewer points than such bags have",
            "" if self.novelty is None or self.novelty.largest.isfinite() else "more points than any training bag",
            _FEW,
            "",
        ]
