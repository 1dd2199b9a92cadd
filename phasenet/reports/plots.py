"""Figures of a model's results."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from phasenet.reports.figures import label, new_figure
from phasenet.training.scoring import Assessment, Floats

__all__ = ["amplitudes", "error_against_noise", "predicted_against_true", "residuals"]

MOST_POINTS = 5000  # in a scatter plot
MOST_TARGETS = 4


def _each_target(result: Assessment) -> tuple[Figure, list[tuple[Axes, str, Floats, Floats]]]:
    """Return a figure and, for each target, its panel, name, true values and predictions."""
    names = result.model.schema.targets[:MOST_TARGETS]
    figure, axes = new_figure(len(names))
    shown = np.random.default_rng(0).permutation(len(result.test))[:MOST_POINTS]
    return figure, list(zip(axes, names, result.test.targets[shown].T, result.predictions[shown].T, strict=False))


def predicted_against_true(result: Assessment) -> Figure:
    """Plot each target's test predictions against its true values."""
    figure, panels = _each_target(result)
    for panel, name, true, predicted in panels:
        panel.scatter(true, predicted, s=9, alpha=0.5, linewidths=0)
        panel.axline((true[0], true[0]), slope=1, color="0.4", linewidth=1)
        label(panel, f"Test bags of {result.test.dataset.title}", f"true {name}", f"predicted {name}")
    return figure


def residuals(result: Assessment) -> Figure:
    """Plot each target's test errors against its predictions."""
    figure, panels = _each_target(result)
    for panel, name, true, predicted in panels:
        panel.scatter(predicted, true - predicted, s=9, alpha=0.5, linewidths=0)
        panel.axhline(0, color="0.4", linewidth=1)
        label(panel, f"Residuals on {result.test.dataset.title}", f"predicted {name}", "true − predicted")
    return figure


def amplitudes(result: Assessment) -> Figure:
    """Plot the distribution of |φ| over test bags and frequencies, as the paper's Figure F.8 does."""
    figure, (panel,) = new_figure()
    counts, edges = np.histogram(result.model.amplitudes(result.test.sample_bags(512)).cpu().clamp(max=1), 50, (0, 1))
    panel.stairs(counts / counts.sum(), edges, fill=True)
    floor = np.median(result.test.sizes) ** -0.5
    panel.axvline(floor, color="0.4", linestyle="--", linewidth=1, label="1 / √n: below it, a phase is noise")
    panel.legend(frameon=False)
    label(panel, f"Amplitudes on {result.test.dataset.title}", "|φ|", "share of bags and frequencies")
    return figure


def error_against_noise(metrics: dict[str, Any], title: str) -> Figure:
    """Plot test RMSE against the noise level, with its 5th to 95th percentile band."""
    figure, (panel,) = new_figure()
    clean = dict.fromkeys(("rmse", "p05", "p95"), metrics["test"]["rmse"]) | {"level": 0}
    rows = sorted([clean, *metrics["noise"]], key=lambda row: row["level"])
    level, rmse, low, high = ([row[key] for row in rows] for key in ("level", "rmse", "p05", "p95"))
    panel.plot(level, rmse, marker="o", markersize=4, label=metrics["model"])
    panel.fill_between(level, low, high, alpha=0.25, linewidth=0, label="5th to 95th percentile")
    panel.axhline(metrics["mean_predictor"]["rmse"], color="0.4", linestyle="--", linewidth=1, label="mean predictor")
    panel.set_ylim(bottom=0)
    panel.legend(frameon=False)
    label(panel, f"{metrics['noise_family']} noise on {title}", "noise level (ratio of variances)", "test RMSE")
    return figure
