"""Figures of a model's results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from phasenet.evaluation.assessment import Assessment
from phasenet.ops.tensors import Floats
from phasenet.reports.figures import label, new_figure
from phasenet.reports.summary import LABELS

__all__ = [
    "amplitudes_of_test_bags",
    "confusion",
    "error_against_noise",
    "feature_reliance",
    "predicted_against_true",
    "reliability",
    "residuals",
]

MOST_POINTS = 5000  # in a scatter plot
MOST_TARGETS = 4


def _each_target(result: Assessment) -> tuple[Figure, list[tuple[Axes, str, Floats, Floats]]]:
    """Return a figure and, for each target, its panel, name, true values and predictions."""
    names = result.model.schema.targets[:MOST_TARGETS]
    figure, axes = new_figure(len(names))
    shown = np.random.default_rng(0).permutation(len(result.test))[:MOST_POINTS]
    return figure, list(zip(axes, names, result.test.targets[shown].T, result.prediction.values[shown].T, strict=False))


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


def amplitudes_of_test_bags(result: Assessment) -> Figure:
    """Plot the distribution of |φ| over test bags and frequencies, as the paper's Figure F.8 does."""
    figure, (panel,) = new_figure()
    counts, edges = np.histogram(result.model.amplitudes(result.test.sample_bags(512)).cpu().clamp(max=1), 50, (0, 1))
    panel.stairs(counts / counts.sum(), edges, fill=True)
    floor = np.median(result.test.sizes) ** -0.5
    panel.axvline(floor, color="0.4", linestyle="--", linewidth=1, label="1 / √n: below it, a phase is noise")
    panel.legend(frameon=False)
    label(panel, f"Amplitudes on {result.test.dataset.title}", "|φ|", "share of bags and frequencies")
    return figure


def error_against_noise(result: Assessment) -> Figure:
    """Plot the test error against the noise level, with its 5th to 95th percentile band."""
    (figure, (panel,)), metrics, error = new_figure(), result.metrics, result.metrics["error"]
    clean = dict.fromkeys((error, "p05", "p95"), metrics["test"][error]) | {"level": 0}
    rows = sorted([clean, *metrics["noise"]], key=lambda row: row["level"])
    level, middle, low, high = ([row[key] for row in rows] for key in ("level", error, "p05", "p95"))
    panel.plot(level, middle, marker="o", markersize=4, label=metrics["model"])
    panel.fill_between(level, low, high, alpha=0.25, linewidth=0, label="5th to 95th percentile")
    panel.axhline(metrics["mean_predictor"][error], color="0.4", linestyle="--", linewidth=1, label="mean predictor")
    panel.set_ylim(bottom=0)
    panel.legend(frameon=False)
    title = f"{metrics['noise_family']} noise on {result.test.dataset.title}"
    label(panel, title, "noise level (ratio of variances)", f"test {LABELS[error]}")
    return figure


def feature_reliance(result: Assessment) -> Figure:
    """Plot the rise in error when a feature comes from another bag, for the features with the most."""
    (figure, (panel,)), rises = new_figure(), result.metrics["reliance"]["features"]
    names = sorted(rises, key=rises.get)[-16:]
    panel.barh(range(len(names)), [rises[name] for name in names], height=0.6)
    panel.set_yticks(range(len(names)), [name[:24] for name in names], parse_math=False)
    label(
        panel,
        f"Features used on {result.test.dataset.title}",
        f"rise in {LABELS[result.metrics['error']]} if taken from another bag",
        "",
    )
    return figure


def confusion(result: Assessment) -> Figure:
    """Plot how many test bags of each class are given each class."""
    (figure, (panel,)), names = new_figure(), [name[:16] for name in result.model.schema.classes]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (result.test.targets[:, 0].astype(int), result.prediction.values.argmax(1)), 1)
    panel.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * counts.max())
    if len(names) <= 15:
        panel.set_xticks(range(len(names)), names, parse_math=False, rotation=30, ha="right")
        panel.set_yticks(range(len(names)), names, parse_math=False)
        for (row, column), count in np.ndenumerate(counts):
            panel.text(column, row, str(count), ha="center", va="center")
    label(panel, f"Test bags of {result.test.dataset.title}", "predicted class", "true class")
    return figure


def reliability(result: Assessment) -> Figure:
    """Plot how often the predicted class is right against its predicted probability."""
    figure, (panel,) = new_figure()
    sure, right = result.prediction.values.max(1), result.prediction.values.argmax(1) == result.test.targets[:, 0]
    parts = np.array_split(sure.argsort(), np.clip(len(sure) // 20, 1, 10))
    panel.plot([sure[part].mean() for part in parts], [right[part].mean() for part in parts], marker="o")
    panel.axline((1, 1), slope=1, color="0.4", linewidth=1)
    label(
        panel,
        f"Probabilities on {result.test.dataset.title}",
        "probability of the predicted class",
        "share that is right",
    )
    return figure
