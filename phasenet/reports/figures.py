"""The style of every figure. There is no global state, so drawing leaves a user's own plots alone."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AsinhLocator

from phasenet.ops.tensors import Floats

__all__ = ["histograms", "label", "legend", "new_figure", "png"]


def new_figure(panels: int = 1, size: tuple[float, float] = (4.8, 3.8)) -> tuple[Figure, list[Axes]]:
    """Return a figure with a row of panels."""
    figure = Figure((size[0] * panels, size[1]), layout="constrained")
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(panel: Axes, title: str, x: str, y: str) -> None:
    """Name a panel and its axes. Users' names are not read as formulas."""
    panel.set_title(title, parse_math=False, fontsize=11)
    panel.set_xlabel(x, parse_math=False)
    panel.set_ylabel(y, parse_math=False)


def legend(panel: Axes) -> None:
    """Add a legend, whose names are not read as formulas."""
    for text in panel.legend(frameon=False).get_texts():
        text.set_parse_math(False)


def histograms(panel: Axes, samples: Mapping[str, Floats]) -> None:
    """Draw the first sample filled and the others as lines. A long tail gets an axis that turns logarithmic."""
    first, ends = next(iter(samples.values())), np.array([np.quantile(own, [0.005, 0.995]) for own in samples.values()])
    low, high, (lower, upper) = ends.min(), ends.max(), np.quantile(first, [0.25, 0.75])
    edges = np.histogram_bin_edges([low, high], 40)
    if 0 < 15 * (upper - lower) < high - low and (unit := np.quantile(abs(first), 0.5)) > 0:
        edges = unit * np.sinh(np.linspace(np.arcsinh(low / unit), np.arcsinh(high / unit), 41))
        panel.set_xscale("asinh", linear_width=unit)
        panel.xaxis.set_major_locator(AsinhLocator(unit, numticks=5))
    for name, own in samples.items():
        shares = np.histogram(own.clip(edges[0], edges[-1]), edges)[0] / len(own)
        panel.stairs(
            shares, edges, label=name, **{"fill": True, "color": "0.8"} if own is first else {"linewidth": 1.6}
        )


def png(figure: Figure) -> bytes:
    """Draw a figure."""
    figure.savefig(image := io.BytesIO(), format="png", dpi=120)
    return image.getvalue()
