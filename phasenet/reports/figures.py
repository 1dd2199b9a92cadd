"""The style of every figure. There is no global state, so drawing leaves a user's own plots alone."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

__all__ = ["label", "new_figure", "png"]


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


def png(figure: Figure) -> bytes:
    """Draw a figure."""
    figure.savefig(image := io.BytesIO(), format="png", dpi=120)
    return image.getvalue()
