"""``phase_test`` and ``fourier_test``: many looks at the cells' contrasts, calibrated by resampling the cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from phasenet.options import checked
from phasenet.twosample.dealing import MIN_UNITS, Groups, Hand, deal
from phasenet.twosample.resampling import Resamples, TestResult, combined, draw_members, draw_signs, pvalues, result
from phasenet.twosample.samples import Rng, Sample, Samples, check_samples
from phasenet.twosample.scales import Scale
from phasenet.twosample.spectra import Spectra, cell_spectra

__all__ = ["Contrast", "Finding", "Study", "asymmetry", "difference", "fourier_test", "phase_test"]

Contrast = Callable[[Tensor, Tensor], Tensor]

# Ridges are shares of the mean eigenvalue. Smaller ones have a little more power, and are more upset by skew.
BANDS = {1: 0.01, 3: 0.01, 8: 0.1}  # how many of a column's frequencies a look takes, lowest first, and its ridge
JOINT_RIDGES = [0.01, 0.3]
LEAST_SCATTER = 0.08, 0.5  # in the looks at single columns, and at all together
MOST_SKEW = 8.0
ROUNDING = 1e-9  # a mean square contrast below this is float32's doing


def asymmetry(x: Tensor, y: Tensor) -> Tensor:
    """Return Im(φ_x conj φ_y), the mean of sin ω·(x − y) over all pairs. Symmetric noise leaves its mean at 0."""
    return (x.imag * y.real - x.real * y.imag)[..., None]


def difference(x: Tensor, y: Tensor) -> Tensor:
    """Return φ_x − φ_y, whose mean is 0 if the distributions are equal."""
    return torch.view_as_real(x - y)


def _quadratics(contrasts: Tensor, signs: Tensor, ridges: list[float]) -> Tensor:
    """Return sᵀH (HᵀH + ridge)⁻¹ Hᵀs for each set H of ``(cells, p)`` contrasts, shape ``(resamples, sets, ridges)``.

    A row s holds the cells' signs, or flags those of one sample. Neither changes HᵀH.
    """
    values, vectors = torch.linalg.eigh(contrasts.mT @ contrasts)
    floor = values.mean(1)[:, None, None] * values.new_tensor(ridges) + ROUNDING * contrasts.shape[1]
    sums = combined(signs, (contrasts @ vectors).transpose(0, 1).flatten(1))
    squares = sums.square_().unflatten(1, values.shape).transpose(0, 1)
    return (squares @ (1 / (values[..., None] + floor))).transpose(0, 1)


def _standardised(values: Tensor) -> Tensor:
    values = values - values.mean(0)
    return values / (values.square().mean(0).sqrt() + 1e-4)


def _scores(statistics: Tensor) -> Tensor:
    """Put looks on one scale. The cube root of a quadratic form is near normal, and all resamples are treated alike."""
    return _standardised(statistics.clamp(min=0).pow(1 / 3))


@dataclass(frozen=True)
class Finding:
    """A test's result, and each column's p-value, corrected for the number of columns."""

    overall: TestResult
    columns: Tensor

    @classmethod
    def of(cls, *evidence: tuple[Tensor, Tensor]) -> "Finding":
        """Hold the largest score of any look, and of each column, against the largest in each resample."""
        overall, columns = (torch.stack(own).amax(0) for own in zip(*evidence, strict=True))
        return cls(result(overall), pvalues(columns[0], columns.amax(1)))

    def __and__(self, other: "Finding") -> "Finding":
        pvalue = max(self.overall.pvalue, other.overall.pvalue)
        return Finding(TestResult(self.overall.statistic, pvalue), self.columns.maximum(other.columns))


def _evidence(single: Tensor, joint: Tensor, resamples: Tensor) -> tuple[Tensor, Tensor]:
    """Look at each column over three bands, at the sum over the columns, and at their joint law."""
    bands = torch.cat(
        [_quadratics(single[:, :, :top].flatten(2), resamples, [ridge]) for top, ridge in BANDS.items()], 2
    )
    columns = _scores(bands).amax(2)
    looks = [_scores(bands.sum(1)), _standardised(columns.amax(1, keepdim=True))]
    if len(joint):
        looks.append(_scores(_quadratics(joint.flatten(2), resamples, JOINT_RIDGES)).flatten(1))
    return torch.cat(looks, 1).amax(1), columns


class Study:
    """Two samples, read once, and the resamples that calibrate any contrast between them.

    Permutations are exact if the samples are alike. Sign flips also allow for unequal noise, and are approximate.
    """

    def __init__(self, samples: Samples, group: Groups | None, block: int | None, n_resamples: int, rng: Rng) -> None:
        checked("n_resamples", n_resamples, Resamples)
        generator, self.grouped = np.random.default_rng(rng), group is not None
        self.hands: list[Hand] = deal(samples, group, block, generator)
        self.spectra: Spectra = cell_spectra(samples, self.hands, generator)
        self._seen: dict[tuple[Contrast, bool], tuple[Tensor, Tensor]] = {}
        self.smaller = int(self.hands[1].total < self.hands[0].total)
        self.signs = draw_signs(self.hands[self.smaller].count, n_resamples, generator)
        self._generator = generator

    @cached_property
    def members(self) -> Tensor:
        """For the data and then each permutation, flags for the cells that are in the smaller sample."""
        counts = self.hands[self.smaller].count, sum(hand.count for hand in self.hands)
        return torch.nn.functional.pad(draw_members(*counts, len(self.signs) - 1, self._generator), (0, 1), value=1)

    def _sides(self, cf: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Return, for each sample, φ of its whole cells, of the rest of it, and of all of it."""
        found = []
        for own, hand in zip(cf.split([hand.count + 1 for hand in self.hands], 1), self.hands, strict=True):
            cells, rest = own.split([hand.count, 1], 1)
            found.append((cells, rest, (cells.sum(1, keepdim=True) + (hand.total - hand.count) * rest) / hand.total))
        return found

    def _against_all(self, contrast: Contrast, cf: Tensor) -> Tensor:
        """Return the smaller sample's cells, the other's, and the rest of the smaller, each against the pooled rows."""
        sides, hand = self._sides(cf), self.hands[self.smaller]
        pooled = sides[0][2].lerp(sides[1][2], self.hands[1].total / sum(own.total for own in self.hands))
        (cells, rest, _), others = sides[self.smaller], sides[1 - self.smaller][0]
        parts = [contrast(cells, pooled), contrast(others, pooled), (hand.total - hand.count) * contrast(rest, pooled)]
        return torch.cat(parts, 1) * self.spectra.rows**0.5

    def shares(self, contrast: Contrast, cf: Tensor, least: float = 0) -> Tensor:
        """Split the whole samples' contrast among the smaller one's cells, each with some of the other's.

        To first order, those shares are independent and their squares add up to its variance. Flips take them to be
        symmetric too. The skews of equal samples nearly cancel in them, and a smaller one's does not, so the scatter
        is overstated: a little, and for a larger sample to at least ``least`` of what it would be at the same size.
        """
        (x_cells, _, x), (y_cells, _, y) = self._sides(cf)
        count, found = self.hands[self.smaller].count, contrast(x, y)
        skew = min(MOST_SKEW, self._skew)
        for own, hand in zip((contrast(x_cells, y), contrast(x, y_cells)), self.hands, strict=True):
            share = max(count / hand.total, min(1, least + skew / 10)) * (1 + 1.5 / count + skew / 35)
            scatter = (own - own.mean(1, keepdim=True)) * (share * count / hand.count) ** 0.5
            sums = own.new_zeros(len(own), count, *own.shape[2:])
            found = found + sums.index_add_(1, torch.arange(hand.count) % count, scatter)
        return found * self.spectra.rows**0.5

    @cached_property
    def _skew(self) -> float:
        """The cells' squared skewness beyond chance, averaged over the columns, in the sample that has more."""
        found = []
        for cells, _, whole in self._sides(self.spectra.columns[..., :1]):
            own = asymmetry(cells, whole).flatten(1)
            skews = (own**3).mean(1) / (own.square().mean(1) + ROUNDING) ** 1.5
            found.append(skews.square().mean().item() - 6 / own.shape[1])
        return max(0.0, *found)

    def _look(self, contrast: Contrast, flip: bool = False) -> tuple[Tensor, Tensor]:
        if (contrast, flip) not in self._seen:
            both = self.spectra.columns, self.spectra.joint
            single, joint = (
                self.shares(contrast, cf, least) if flip else self._against_all(contrast, cf)
                for cf, least in zip(both, LEAST_SCATTER, strict=True)
            )
            self._seen[contrast, flip] = _evidence(single, joint, self.signs if flip else self.members)
        return self._seen[contrast, flip]

    def invariant(self) -> Finding:
        """Test for a difference beyond symmetric noise."""
        return Finding.of(self._look(asymmetry, True))

    def ordinary(self) -> Finding:
        """Test for any difference. One sample's groups may be smaller, and so noisier, without any."""
        found = Finding.of(self._look(difference), self._look(asymmetry))
        return found & Finding.of(self._look(difference, True), self._look(asymmetry, True)) if self.grouped else found


def phase_test(
    x: Sample,
    y: Sample,
    *,
    group: Groups | None = None,
    block: int | None = None,
    scale: Scale = "linear",
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> TestResult:
    """Test whether two samples differ by more than additive symmetric noise, of any kind and strength in each.

    Under the null hypothesis X − Y is symmetric, so Im(φ_X conj φ_Y) = 0 at every frequency. A real change of
    spread, being symmetric too, is not seen: :func:`compare` reports both. Time is linear in the rows.

    Args:
        x: Shape ``(n_x, d)`` or ``(n_x,)``: an array, a tensor or a data frame.
        y: Likewise, with the same columns.
        group: A label for each row of x and for each row of y. Rows with one label may depend on each other.
        block: For rows in time order, a number of rows that is several times the series' memory.
        scale: That on which noise is additive: ``"linear"``, ``"log"``, ``"arcsinh:150"`` with its cofactor, or
            ``"auto"`` as in :func:`compare`. A list or a mapping gives each column its own.
        n_resamples: The number of permutations, and of sign flips.
        rng: A seed or a NumPy generator.
        device: Where to compute; by default where the samples are.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> x, y = rng.exponential(size=(2, 500, 3))
        >>> phase_test(x, y + rng.normal(size=y.shape), rng=0).pvalue > 0.05
        True
        >>> phase_test(x, 2 - y, rng=0).pvalue
        0.001
    """
    return Study(check_samples(x, y, MIN_UNITS, device).on(scale), group, block, n_resamples, rng).invariant().overall


def fourier_test(
    x: Sample,
    y: Sample,
    *,
    group: Groups | None = None,
    block: int | None = None,
    scale: Scale = "linear",
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> TestResult:
    """Test whether two samples differ in any way, noise included. The arguments are those of :func:`phase_test`."""
    return Study(check_samples(x, y, MIN_UNITS, device).on(scale), group, block, n_resamples, rng).ordinary().overall
