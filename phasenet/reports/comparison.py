"""The outputs of a comparison of two samples."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from phasenet.reports.figures import label, new_figure, png
from phasenet.reports.page import Section, write_page
from phasenet.system.files import write_json
from phasenet.twosample import Comparison

__all__ = ["amplitude_and_phase", "column_rows", "write_comparison"]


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


def column_rows(result: Comparison) -> list[list[str]]:
    """Return a header, and a row for each column of the data."""
    return [["column", "p, any difference", "p, beyond noise", "spread of y / x"]] + [
        [
            c.name,
            f"{c.ordinary_pvalue:.3g}",
            f"{c.invariant_pvalue:.3g}",
            "" if c.spread_ratio is None else f"{c.spread_ratio:#.3g}",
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
    section = Section("", notes, tables, {"amplitude and phase": png(amplitude_and_phase(result))})
    write_page(folder / "report.html", "Do x and y differ?", result.headline, [section])
