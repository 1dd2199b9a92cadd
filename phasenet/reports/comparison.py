"""The outputs of a comparison of two samples."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from phasenet.evaluation.drivers import Side, side
from phasenet.reports.figures import histograms, label, legend, new_figure, png
from phasenet.reports.page import Section, write_page
from phasenet.system.files import write_json
from phasenet.twosample import Comparison

__all__ = ["amplitude_and_phase", "column_rows", "write_comparison"]

MOST_COLUMNS = 8  # that are drawn
LEAST_STRENGTH = 0.1


def amplitude_and_phase(result: Comparison) -> Figure:
    """Plot both samples' |φ| and arg φ along the most telling direction."""
    profile = result.profile
    figure, (amplitude, phase) = new_figure(2)
    for name, values, floor in zip("xy", profile.values, profile.floors, strict=True):
        size = np.abs(values)
        amplitude.plot(profile.frequencies, size, label=name)
        known = np.minimum.accumulate(size > min(0.5, 3 * floor))
        along, angle = profile.frequencies[known], np.unwrap(np.angle(values[known]))
        error = 2 * floor * np.sqrt((1 - size[known] ** 2).clip(0) / 2) / size[known]
        phase.plot(along, angle, label=name)
        phase.fill_between(along, angle - error, angle + error, alpha=0.25, linewidth=0)
    leading = [i for i in np.argsort(-np.abs(profile.direction))[:3] if profile.direction[i]]
    names = [result.columns[i].name for i in leading]
    direction = (
        names[0]
        if len(names) == 1
        else " ".join(f"{profile.direction[i]:+.2f} {name}" for i, name in zip(leading, names, strict=True))
    )
    direction += " …" if np.count_nonzero(profile.direction) > 3 else ""
    label(amplitude, "Amplitude: symmetric noise lowers it", f"frequency along {direction}", "|φ|")
    label(
        phase,
        "Phase: symmetric noise leaves it alone",
        f"frequency along {direction}",
        "arg φ in radians, ± about 2 standard errors",
    )
    amplitude.set_ylim(0, 1.02)
    amplitude.legend(frameon=False)
    return figure


def carriers(result: Comparison) -> list[Side]:
    """Return the rows of each sample that carry the difference, unless they carry little beside the other's."""
    names, pushes = [column.name for column in result.columns], []
    ordered = np.sort(np.concatenate([own[: min(map(len, result.described))] for own in result.described]), 0)
    for sign, own in zip((-1, 1), result.described, strict=True):
        pushes.append((sign * result.row_scores(own)).clip(0))
    strengths = [np.mean(own**4) for own in pushes]
    return [
        side(f"set {name} apart", rows, own**2, ordered, names)
        for name, rows, own, strength in zip("xy", result.described, pushes, strengths, strict=True)
        if strength >= LEAST_STRENGTH * max(strengths)
    ]


def distributions(result: Comparison, column: int, sides: list[Side]) -> Figure:
    """Plot a column's two distributions, and beside them that of the rows which carry the difference."""
    (figure, (both, rows)), own = new_figure(2, (4.8, 3.0)), result.columns[column]
    x, y, *chosen = (
        result.scales(torch.from_numpy(part))[:, column].numpy()
        for part in (*result.described, *(own.points for own in sides))
    )
    histograms(both, {"x": x, "y": y})
    histograms(
        rows,
        {"all rows": np.concatenate([x, y])}
        | {f"rows that {one.title} ({100 * one.share:.2g}%)": part for one, part in zip(sides, chosen, strict=True)},
    )
    name = own.name if own.scale == "linear" else f"{own.name}, on the scale {own.scale}"
    for panel, title in (both, own.name), (rows, "The rows that carry the difference"):
        label(panel, title, name, "share of those rows")
        legend(panel)
    return figure


def column_rows(result: Comparison) -> list[list[str]]:
    """Return a header, and a row for each column of the data."""
    return [["column", "p, any difference", "p, beyond noise", "spread of y / x", "scale"]] + [
        [
            c.name,
            f"{c.ordinary_pvalue:.3g}",
            f"{c.invariant_pvalue:.3g}",
            "" if c.spread_ratio is None else f"{c.spread_ratio:#.3g}",
            c.scale,
        ]
        for c in result.columns
    ]


def write_comparison(folder: Path, result: Comparison, sources: dict[str, str]) -> None:
    """Write ``comparison.json`` and ``report.html``. ``sources`` says what x and y are."""
    write_json(folder / "comparison.json", {**sources, **result.to_dict()})
    tables = {
        f"Tests, at α = {result.alpha:g}": [
            ["question", "p"],
            ["Is there any difference?", f"{result.ordinary.pvalue:.3g}"],
            ["Is there one beyond symmetric noise?", f"{result.invariant.pvalue:.3g}"],
        ],
        "Columns, with p-values corrected for their number": column_rows(result),
    }
    notes = [
        *result.explanation,
        *(
            f"{name} is {source}: {rows} rows."
            for (name, source), rows in zip(sources.items(), result.rows, strict=True)
        ),
    ]
    sections = [Section("", notes, tables)]
    if result.verdict != "no_difference_found":
        sides, names = carriers(result), [column.name for column in result.columns]
        shown = result.named or [names.index(name) for one in sides for name in one.traits]
        images = {
            f"distributions of {names[i]}": png(distributions(result, i, sides))
            for i in dict.fromkeys(shown[:MOST_COLUMNS])
        }
        text = f"The rows {'; those '.join(one.description for one in sides)}."
        more = f"The first {MOST_COLUMNS} of {len(shown)} columns that differ are drawn." * (
            len(result.named) > MOST_COLUMNS
        )
        sections.append(Section("What differs", [text, more], {}, images))
    sections.append(Section("Amplitude and phase", [], {}, {"amplitude and phase": png(amplitude_and_phase(result))}))
    write_page(folder / "report.html", "Do x and y differ?", result.headline, sections)
