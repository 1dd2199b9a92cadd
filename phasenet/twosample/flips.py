"""``phase_test`` and ``fourier_test``: many looks at the cells' contrasts, calibrated by one set of sign flips."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phasenet.options import checked
from phasenet.twosample.dealing import MIN_UNITS, Groups, deal
from phasenet.twosample.resampling import Resamples, TestResult, draw_signs, pvalues, result
from phasenet.twosample.samples import Rng, Sample, Samples, check_samples
from phasenet.twosample.spectra import Spectra, cell_spectra

__all__ = ["Evidence", "Study", "asymmetry", "difference", "fourier_test", "phase_test"]

Contrast = Callable[[Tensor], Tensor]

# Ridges are shares of the mean eigenvalue. Smaller ones have a little more power, and are more upset by skew.
BANDS = {1: 0.01, 3: 0.01, 8: 0.1}  # how many of a column's frequencies a look takes, lowest first, and its ridge
JOINT_RIDGES = [0.01, 0.3]
ROUNDING = 1e-9  # a mean square contrast below this is float32's doing


def asymmetry(cf: Tensor) -> Tensor:
    """Return Im(φ_x conj φ_y), the mean of sin ω·(x − y) over a cell's pairs. Symmetric noise leaves its mean at 0."""
    return (cf[0].imag * cf[1].real - cf[0].real * cf[1].imag)[..., None]


def difference(cf: Tensor) -> Tensor:
    """Return φ_x − φ_y, whose mean is 0 if the distributions are equal."""
    return torch.view_as_real(cf[0] - cf[1])


def _quadratics(contrasts: Tensor, signs: Tensor, ridges: list[float]) -> Tensor:
    """Return sᵀH (HᵀH + ridge)⁻¹ Hᵀs for each set H of ``(cells, p)`` contrasts, shape ``(flips, sets, ridges)``.

    The contrasts are never centred, so flips leave HᵀH as it is.
    """
    values, vectors = torch.linalg.eigh(contrasts.mT @ contrasts)
    floor = values.mean(1)[:, None, None] * values.new_tensor(ridges) + ROUNDING * contrasts.shape[1]
    sums = signs @ (contrasts @ vectors).transpose(0, 1).flatten(1)
    squares = sums.square_().unflatten(1, values.shape).transpose(0, 1)
    return (squares @ (1 / (values[..., None] + floor))).transpose(0, 1)


def _standardised(values: Tensor) -> Tensor:
    values = values - values.mean(0)
    return values / (values.square().mean(0).sqrt() + 1e-4)


def _scores(statistics: Tensor) -> Tensor:
    """Put looks on one scale. The cube root of a quadratic form is near normal, and every flip is treated alike."""
    return _standardised(statistics.clamp(min=0).pow(1 / 3))


@dataclass(frozen=True)
class Evidence:
    """The largest score of any look, ``overall`` and at each of the ``columns``, for the data and then each flip."""

    overall: Tensor
    columns: Tensor

    def __or__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.overall.maximum(other.overall), self.columns.maximum(other.columns))

    def column_pvalues(self) -> list[float]:
        """Compare each column with the largest of all the columns under each flip, which corrects for their number."""
        return pvalues(self.columns[0], self.columns.amax(1)).tolist()


@dataclass(frozen=True)
class Study:
    """Two samples, read once, and the flips that calibrate any contrast between them."""

    spectra: Spectra
    signs: Tensor

    @classmethod
    def of(cls, samples: Samples, group: Groups | None, block: int | None, n_resamples: int, rng: Rng) -> "Study":
        checked("n_resamples", n_resamples, Resamples)
        generator = np.random.default_rng(rng)
        dealt = deal(samples, group, block, generator)
        return cls(cell_spectra(samples, dealt, generator), draw_signs(dealt.count, n_resamples, generator))

    def contrasts(self, contrast: Contrast) -> tuple[Tensor, Tensor]:
        """Return weighted contrasts for single columns and for all together, each ``(sets, cells, m, 1 or 2)``."""
        weights = (self.spectra.weights / self.spectra.weights.mean().sqrt())[:, None, None]
        return contrast(self.spectra.columns) * weights, contrast(self.spectra.joint) * weights

    def evidence(self, contrast: Contrast) -> Evidence:
        """Look at each column over three bands, at the sum over the columns, and at their joint law."""
        single, joint = self.contrasts(contrast)
        bands = torch.cat(
            [_quadratics(single[:, :, :top].flatten(2), self.signs, [ridge]) for top, ridge in BANDS.items()], 2
        )
        columns = _scores(bands).amax(2)
        looks = [_scores(bands.sum(1)), _standardised(columns.amax(1, keepdim=True))]
        if len(joint):
            looks.append(_scores(_quadratics(joint.flatten(2), self.signs, JOINT_RIDGES)).flatten(1))
        return Evidence(torch.cat(looks, 1).amax(1), columns)


def phase_test(
    x: Sample,
    y: Sample,
    *,
    group: Groups | None = None,
    block: int | None = None,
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
        n_resamples: The number of sign flips.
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
    study = Study.of(check_samples(x, y, MIN_UNITS, device), group, block, n_resamples, rng)
    return result(study.evidence(asymmetry).overall)


def fourier_test(
    x: Sample,
    y: Sample,
    *,
    group: Groups | None = None,
    block: int | None = None,
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> TestResult:
    """Test whether two samples differ in any way, noise included. The arguments are those of :func:`phase_test`."""
    study = Study.of(check_samples(x, y, MIN_UNITS, device), group, block, n_resamples, rng)
    return result((study.evidence(difference) | study.evidence(asymmetry)).overall)
