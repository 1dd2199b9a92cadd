"""The ordinary and the invariant test together, with the answer in words."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from phasenet.errors import InputError
from phasenet.ops.means import ecf
from phasenet.ops.moments import robust_moments
from phasenet.ops.tensors import Floats, as_floats
from phasenet.options import Fraction, checked
from phasenet.schema import arrange, column_names
from phasenet.twosample.dealing import MIN_UNITS, Groups
from phasenet.twosample.dependence import serial_dependence
from phasenet.twosample.grouping import id_like, named_like_an_id, stepping_column
from phasenet.twosample.looks import Contrast, Study, asymmetry, difference
from phasenet.twosample.resampling import TestResult
from phasenet.twosample.samples import Rng, Sample, Samples, check_samples, take_rows
from phasenet.twosample.scales import Scale, Scales
from phasenet.twosample.spectra import COLUMN_FREQUENCIES, Spectra
from phasenet.twosample.witness import Witness

__all__ = ["ColumnResult", "Comparison", "Profile", "compare"]

Verdict = Literal["no_difference_found", "noise_or_spread", "beyond_noise"]

_INDEPENDENT = "If the rows are independent after all, set block=1"
MOST_SCALES = 12  # that the text names
DESCRIBED_ROWS = 50_000  # of each sample, for all but the tests


@dataclass(frozen=True)
class ColumnResult:
    """One column's p-values, corrected for the number of columns, and y's spread over x's on its scale."""

    name: str
    ordinary_pvalue: float
    invariant_pvalue: float
    spread_ratio: float | None
    scale: str


@dataclass(frozen=True)
class Profile:
    """Both samples' characteristic functions along the direction in which they differ most.

    Attributes:
        direction: A unit vector, for columns on their scales and in units of the median distance between two rows.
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
        described: Up to 50,000 raw rows of each sample, in their order.
        ids: The columns that look like a subject's id, though no ``group`` was set.
    """

    verdict: Verdict
    alpha: float
    rows: tuple[int, int]
    ordinary: TestResult
    invariant: TestResult
    columns: list[ColumnResult]
    profile: Profile
    described: list[Floats] = field(repr=False, compare=False)
    scales: Scales = field(repr=False)
    spectra: Spectra = field(repr=False, compare=False)
    ids: tuple[str, ...] = ()

    @property
    def named(self) -> list[int]:
        """The positions of the columns that differ, with those that differ beyond noise first."""
        found = sorted((c.invariant_pvalue > self.alpha, c.ordinary_pvalue, i) for i, c in enumerate(self.columns))
        return [position for _, pvalue, position in found if pvalue <= self.alpha]

    def row_scores(self, rows: Sample) -> Floats:
        """Score rows from −1, where only x has any, to 1, where only y has. Those far from 0 carry the difference."""
        names = [column.name for column in self.columns]
        rows = as_floats(arrange(rows, own, names, "rows") if (own := column_names(rows)) else rows, "rows")
        return self._witness(check_samples(self.described[0][:1], rows, 1).y)

    @cached_property
    def _witness(self) -> Witness:
        columns = self.named + [position for position in range(len(self.columns)) if position not in self.named]
        return Witness(self.spectra, self.scales, self.described, columns)

    def with_ids(self, names: Sequence[str]) -> "Comparison":
        """Point out columns that look like ids. A difference is not reported beside one that is also named like one."""
        for name in filter(named_like_an_id, names if self.verdict != "no_difference_found" else []):
            raise InputError(
                f"the column {name!r} looks like a subject's id, and rows that share a subject would raise false "
                f"alarms: set group to that column. {_INDEPENDENT}"
            )
        return replace(self, ids=(*self.ids, *names))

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
        notes = [
            f"The column {name} looks like a subject's id. If it is, set group to it, or expect false alarms."
            for name in self.ids
        ]
        if self.verdict == "no_difference_found":
            return [
                "This does not show that they are the same: a difference may be too small for these rows to reveal.",
                *notes,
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
        return [*lines, self._scales_text, *notes]

    @property
    def _scales_text(self) -> str:
        shown = [self.columns[i] for i in self.named] or self.columns
        if len(scales := {column.scale for column in self.columns}) == 1:
            return f"The verdict is for noise that is added on the {scales.pop()} scale."
        listed = ", ".join(f"{column.name} {column.scale}" for column in shown[:MOST_SCALES])
        more = ", …" * (len(self.columns) > min(len(shown), MOST_SCALES))
        return f"The verdict is for noise that is added on these scales: {listed}{more}."

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain values, ready for JSON."""
        found = {name: getattr(self, name) for name in ("verdict", "alpha", "rows", "ids")}
        found |= {
            "ordinary": asdict(self.ordinary),
            "invariant": asdict(self.invariant),
            "columns": [*map(asdict, self.columns)],
        }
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
                f"For grouped measurements, set group. {_INDEPENDENT}"
            )


def _profile(study: Study, contrast: Contrast, rows: list[Floats], named: list[int]) -> Profile:
    """Follow the frequency whose contrast stands furthest from zero: one of a named column, if there are any."""
    spectra, d = study.spectra, rows[0].shape[1]
    single, joint = (
        (h.sum(1).square() / (h.square().sum(1) + 1e-9 * h.shape[1])).sum(-1)
        for h in (study.shares(contrast, cf) for cf in (spectra.columns, spectra.joint))
    )
    column = max(named or range(d), key=lambda own: single[own].max().item())
    best = np.eye(1, d, column)[0] * COLUMN_FREQUENCIES[single[column].argmax()].item()
    if len(joint) and not named and joint.max() > single.max():
        best = spectra.frequencies.reshape(-1, d)[int(joint.argmax())]
    length = float(np.linalg.norm(best))
    direction, frequencies = best / length, np.linspace(0, max(3.0, 1.5 * length), 128)
    centre = np.median(np.concatenate(rows), 0)
    lines = [
        ((own - centre) * spectra.units.gain.numpy(force=True) * direction)
        .sum(1, keepdims=True)
        .clip(-1e30, 1e30)
        .astype(np.float32)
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
    scale: Scale = "auto",
    n_resamples: int = 999,
    rng: Rng = None,
    device: str | torch.device | None = None,
) -> Comparison:
    """Ask whether two samples differ, and whether one could be merely noisier than the other.

    This runs :func:`fourier_test` and :func:`phase_test` on one pass over the data, and takes their arguments.
    ``names`` names an array's columns, and ``alpha`` is the chance of a false alarm. Rows that depend on each other
    raise an error unless ``group`` or ``block`` is set; ``block=1`` declares them independent. The scale ``"auto"``
    is linear, except that a strongly skewed column takes the scale, from linear to log, on which noise explains its
    difference, or else one that takes out its skew.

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
    if unchecked := group is None and block is None:
        _refuse_dependent_rows(samples)
    study = Study(samples := samples.on(scale), group, block, n_resamples, generator)
    cells = min(hand.count for hand in study.hands)
    if checked("alpha", alpha, Fraction) < max(1 / (1 + n_resamples), 0.5 ** (cells - 1)):
        few = f"{cells} independent rows, blocks or groups are too few"
        raise InputError(
            f"no p-value can reach alpha={alpha}: {'raise n_resamples' if alpha < 1 / (1 + n_resamples) else few}"
        )
    ordinary = study.ordinary()
    invariant = study.invariant() & ordinary
    differ, beyond = (own.overall.pvalue <= alpha for own in (ordinary, invariant))
    verdict: Verdict = "beyond_noise" if beyond else "noise_or_spread" if differ else "no_difference_found"

    described = [
        take_rows(own, np.sort(generator.choice(len(own), min(len(own), DESCRIBED_ROWS), replace=False)))
        for own in (samples.x, samples.y)
    ]
    rows = [samples.scales(torch.from_numpy(own)).numpy() for own in described]
    if unchecked and differ and (column := stepping_column(rows)) is not None:
        raise InputError(
            f"the level of column {samples.names[column]!r} steps up and down along the rows, as it does if runs of "
            f"rows come from one subject each, which would raise false alarms: set group, or block for a "
            f"time series. {_INDEPENDENT}"
        )
    ratios = [float(y / x) if x else None for x, y in zip(*(robust_moments(own)[1] for own in rows), strict=True)]
    any_p, beyond_p = (own.columns.clamp(min=own.overall.pvalue).tolist() for own in (ordinary, invariant))
    columns = [
        ColumnResult(name, any_p[i], beyond_p[i], ratios[i], samples.scales.name(i))
        for i, name in enumerate(samples.names)
    ]
    named = [i for i, pvalue in enumerate(beyond_p if beyond else any_p) if pvalue <= alpha]
    profile = _profile(study, asymmetry if beyond else difference, rows, named)
    sizes = len(samples.x), len(samples.y)
    found = Comparison(
        verdict,
        alpha,
        sizes,
        ordinary.overall,
        invariant.overall,
        columns,
        profile,
        described,
        samples.scales,
        study.spectra,
    )
    return found.with_ids(id_like(described, samples.names)) if unchecked else found
