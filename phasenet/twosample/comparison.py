"""The ordinary and the invariant test together, with the answer in words."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import torch

from phasenet.errors import InputError
from phasenet.ops.means import ecf
from phasenet.ops.moments import robust_moments
from phasenet.ops.tensors import Floats
from phasenet.options import Fraction, checked
from phasenet.twosample.dealing import MIN_UNITS, Groups
from phasenet.twosample.dependence import serial_dependence
from phasenet.twosample.flips import Contrast, Study, asymmetry, difference
from phasenet.twosample.resampling import TestResult, result
from phasenet.twosample.samples import Rng, Sample, Samples, check_samples, take_rows
from phasenet.twosample.spectra import COLUMN_FREQUENCIES

__all__ = ["ColumnResult", "Comparison", "Profile", "compare"]

Verdict = Literal["no_difference_found", "noise_or_spread", "beyond_noise"]

DESCRIBED_ROWS = 50_000  # of each sample, for the spreads and the profile


@dataclass(frozen=True)
class ColumnResult:
    """One column's p-values, corrected for the number of columns, and y's standard deviation over x's."""

    name: str
    ordinary_pvalue: float
    invariant_pvalue: float
    spread_ratio: float | None


@dataclass(frozen=True)
class Profile:
    """Both samples' characteristic functions along the direction in which they differ most.

    Attributes:
        direction: A unit vector, for columns in units of their median |x − y|.
        frequencies: Distances along it, in the inverse of those units.
        values: Complex φ about a common centre, for x and for y, shape ``(2, frequencies)``.
        floors: Each sample's 1 / √n, near which an amplitude is sampling noise.
    """

    direction: Floats
    frequencies: Floats
    values: np.ndarray
    floors: Floats


@dataclass(frozen=True)
class Comparison:
    """What :func:`compare` found. ``str()`` gives it in words.

    Attributes:
        ordinary: The test of any difference at all.
        invariant: The test of a difference beyond symmetric noise. That is also a difference, so its p-value is
            raised to the ordinary test's where that is larger, and the verdict is a false alarm at most ``alpha``
            of the time.
    """

    verdict: Verdict
    alpha: float
    rows: tuple[int, int]
    ordinary: TestResult
    invariant: TestResult
    columns: list[ColumnResult]
    profile: Profile

    @property
    def headline(self) -> str:
        """The verdict in one sentence."""
        return {
            "no_difference_found": "No difference found.",
            "noise_or_spread": "They differ, in a way that symmetric noise or a real change of spread could explain.",
            "beyond_noise": "They differ beyond symmetric noise.",
        }[self.verdict]

    @property
    def explanation(self) -> list[str]:
        """What the verdict does and does not mean, and which columns carry the difference."""
        if self.verdict == "no_difference_found":
            return [
                "This does not show that they are the same: a difference may be too small for these rows to reveal."
            ]
        beyond = [column.name for column in self.columns if column.invariant_pvalue <= self.alpha]
        others = [
            column.name + ("" if column.spread_ratio is None else f" (spread ratio {column.spread_ratio:.3g})")
            for column in self.columns
            if column.ordinary_pvalue <= self.alpha < column.invariant_pvalue
        ]
        if self.verdict == "beyond_noise":
            lines = ["No amount of additive symmetric noise, in either sample, accounts for the difference."]
        else:
            lines = ["No difference beyond that was found, which does not show that there is none."]
        lines += [f"Columns that differ beyond symmetric noise: {', '.join(beyond)}."] if beyond else []
        lines += [f"Columns whose difference noise or spread could explain: {', '.join(others)}."] if others else []
        if not (beyond if self.verdict == "beyond_noise" else others):
            lines.append(
                "No single column shows it: it is in how the columns go together, or is spread thinly over them."
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain values, ready for JSON."""
        found = {name: value for name, value in asdict(self).items() if name != "profile"}
        direction = dict(zip((column.name for column in self.columns), self.profile.direction.tolist(), strict=True))
        return {**found, "text": " ".join([self.headline, *self.explanation]), "direction": direction}

    def __str__(self) -> str:
        evidence = f"p = {self.ordinary.pvalue:.3g} for any difference, and {self.invariant.pvalue:.3g} beyond noise."
        return "\n".join(textwrap.fill(line, 110) for line in [self.headline, *self.explanation, evidence])


def _refuse_dependent_rows(samples: Samples) -> None:
    for label, sample in ("x", samples.x), ("y", samples.y):
        if found := serial_dependence(sample):
            block = min(found.block, min(len(samples.x), len(samples.y)) // MIN_UNITS)
            caveat = " or more" if block == found.block else ", though the series is too short for a reliable test"
            raise InputError(
                f"the rows of {label} depend on their neighbours (column {samples.names[found.column]!r} has "
                f"autocorrelation {found.autocorrelation:.2f}), which would raise false alarms. For a time series, set "
                f"block={max(2, block)}{caveat}. "
                "For grouped measurements, set group. If the rows are independent after all, set block=1"
            )


def _profile(study: Study, contrast: Contrast, rows: list[Floats]) -> Profile:
    """Follow the frequency whose contrast stands furthest from zero."""
    spectra, d = study.spectra, rows[0].shape[1]
    single, joint = (
        (h.sum(1).square() / (h.square().sum(1) + 1e-9 * h.shape[1])).sum(-1) for h in study.contrasts(contrast)
    )
    column, rank = divmod(int(single.argmax()), single.shape[1])
    best = np.eye(1, d, column)[0] * COLUMN_FREQUENCIES[rank].item()
    if len(joint) and joint.max() > 1.2 * single.max():  # a single column is easier to read, if it tells nearly as much
        best = spectra.frequencies.reshape(-1, d)[int(joint.argmax())]
    length = float(np.linalg.norm(best))
    direction, frequencies = best / length, np.linspace(0, max(3.0, 1.5 * length), 128)
    centre = np.median(np.concatenate(rows), 0)
    lines = [
        ((own - centre) / spectra.scale * direction).sum(1, keepdims=True).clip(-1e30, 1e30).astype(np.float32)
        for own in rows
    ]
    values = torch.view_as_complex(ecf(lines, frequencies[:, None].astype(np.float32))).numpy()
    return Profile(direction, frequencies, values, np.array([len(own) ** -0.5 for own in rows]))


def compare(
    x: Sample,
    y: Sample,
    *,
    names: Sequence[str] | None = None,
    alpha: float = 0.05,
    group: Groups | None = None,
    block: int | None = None,
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> Comparison:
    """Ask whether two samples differ, and whether one could be merely noisier than the other.

    This runs :func:`fourier_test` and :func:`phase_test` on one pass over the data, and takes their arguments.
    ``names`` names an array's columns, and ``alpha`` is the chance of a false alarm. Rows that depend on their
    neighbours raise an error unless ``group`` or ``block`` is set; ``block=1`` declares them independent.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> x, y = rng.exponential(size=(2, 500, 3))
        >>> compare(x, y + rng.normal(size=y.shape), rng=0).verdict
        'noise_or_spread'
    """
    samples, generator = check_samples(x, y, MIN_UNITS, device), np.random.default_rng(rng)
    if names is not None:
        if len(names) != len(samples.names):
            raise InputError(f"names has {len(names)} entries, but there are {len(samples.names)} columns")
        samples = replace(samples, names=list(names))
    if group is None and block is None:
        _refuse_dependent_rows(samples)
    study = Study.of(samples, group, block, n_resamples, generator)
    flips, cells = study.signs.shape
    if checked("alpha", alpha, Fraction) < max(1 / flips, 0.5 ** (cells - 1)):
        cause = "raise n_resamples" if alpha < 1 / flips else f"{cells} independent rows, blocks or groups are too few"
        raise InputError(f"no p-value can reach alpha={alpha}: {cause}")
    asymmetric = study.evidence(asymmetry)
    different = study.evidence(difference) | asymmetric
    ordinary, invariant = result(different.overall), result(asymmetric.overall)
    invariant = TestResult(invariant.statistic, max(invariant.pvalue, ordinary.pvalue))
    verdict: Verdict = (
        "beyond_noise"
        if invariant.pvalue <= alpha
        else "noise_or_spread"
        if ordinary.pvalue <= alpha
        else "no_difference_found"
    )

    rows = [
        take_rows(own, np.sort(generator.choice(len(own), min(len(own), DESCRIBED_ROWS), replace=False)))
        for own in (samples.x, samples.y)
    ]
    ratios = [
        float(second / first) if first else None
        for first, second in zip(*(robust_moments(own)[1] for own in rows), strict=True)
    ]
    columns = [
        ColumnResult(name, max(any_p, ordinary.pvalue), max(beyond_p, any_p, invariant.pvalue), ratio)
        for name, any_p, beyond_p, ratio in zip(
            samples.names, different.column_pvalues(), asymmetric.column_pvalues(), ratios, strict=True
        )
    ]
    profile = _profile(study, asymmetry if verdict == "beyond_noise" else difference, rows)
    return Comparison(verdict, alpha, (len(samples.x), len(samples.y)), ordinary, invariant, columns, profile)
