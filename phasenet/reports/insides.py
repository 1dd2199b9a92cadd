"""Figures of what a model has learned."""

from collections.abc import Mapping
from itertools import chain, zip_longest

import numpy as np
from matplotlib.figure import Figure

from phasenet.evaluation.assessment import Assessment
from phasenet.reports.figures import histograms, label, new_figure
from phasenet.reports.rows import LABELS

__all__ = ["amplitudes_of_test_bags", "driving_points", "feature_reliance", "learning_curve", "stack_weights"]

MOST_COLUMNS, MOST_BARS = 3, 16


def _bars(values: Mapping[str, float], title: str, x: str) -> Figure:
    names = sorted(values, key=values.__getitem__)[-MOST_BARS:]
    figure, (panel,) = new_figure(size=(4.8, min(3.8, 1.2 + 0.35 * len(names))))
    panel.barh(range(len(names)), [values[name] for name in names], height=0.6)
    panel.set_yticks(range(len(names)), [name[:28] for name in names], parse_math=False)
    label(panel, title, x, "")
    return figure


def driving_points(result: Assessment) -> Figure:
    """Plot the points that push hardest each way against all the points, in the columns that set them apart most."""
    assert result.drivers is not None
    names, everything, sides = result.drivers
    leading = dict.fromkeys(filter(None, chain(*zip_longest(*(side.traits for side in sides)))))
    columns = [*map(names.index, leading or names)][:MOST_COLUMNS]
    figure, panels = new_figure(len(columns), (4.8 if len(columns) < 3 else 3.6, 3.8))
    for panel, column in zip(panels, columns, strict=True):
        own = {f"{side.title[:30]} ({100 * side.share:.2g}%)": side.points[:, column] for side in sides}
        histograms(panel, {"all points": everything[:, column], **own})
        label(panel, "", names[column], "share of those points" if panel is panels[0] else "")
    legend = figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=min(3, len(columns) + 1),
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def feature_reliance(result: Assessment) -> Figure:
    """Plot the rise in error when a feature comes from another bag, for the features with the most."""
    x = f"rise in {LABELS[result.metrics['error']]} if taken from another bag"
    return _bars(result.metrics["reliance"]["features"], "Features relied on", x)


def stack_weights(weights: Mapping[str, float]) -> Figure:
    """Plot the weight of each of ``auto``'s parts."""
    named = {name.replace("_kernel", "").replace("_", " "): weight for name, weight in weights.items() if weight}
    return _bars(named, "The stack's weights", "weight for a clean bag")


def learning_curve(losses: Mapping[str, Mapping[int, float]], best: int) -> Figure:
    """Plot a network's losses against the epoch."""
    figure, (panel,) = new_figure()
    for tag, own in losses.items():
        panel.plot(list(own), list(own.values()), marker="." if len(own) < 30 else "", label=tag.removesuffix("/loss"))
    panel.axvline(best, color="0.4", linestyle="--", linewidth=1, label="the epoch that is kept")
    panel.legend(frameon=False)
    label(panel, "The network's learning curve", "epoch", "loss")
    return figure


def amplitudes_of_test_bags(result: Assessment) -> Figure:
    """Plot the distribution of |φ| over test bags and frequencies, as the paper's Figure F.8 does."""
    figure, (panel,) = new_figure()
    counts, edges = np.histogram(result.model.amplitudes(result.test.sample_bags(512)).cpu().clamp(max=1), 50, (0, 1))
    panel.stairs(counts / counts.sum(), edges, fill=True)
    floor = np.median(result.test.sizes) ** -0.5
    panel.axvline(floor, color="0.4", linestyle="--", linewidth=1, label="1 / √n: below it, a phase is noise")
    panel.legend(frameon=False)
    label(panel, "Amplitudes", "|φ|", "share of bags and frequencies")
    return figure
