"""Figures of a model's accuracy."""

from collections.abc import Iterator

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from phasenet.evaluation.assessment import Assessment
from phasenet.ops.tensors import Floats
from phasenet.reports.figures import label, legend, new_figure
from phasenet.reports.rows import LABELS

__all__ = ["calibration", "confusion", "error_against_noise", "intervals", "predicted_against_true", "residuals", "roc"]

MOST_POINTS = 5000  # in a scatter plot
MOST_TARGETS, MOST_CLASSES, MOST_INTERVALS = 3, 10, 80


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
        label(panel, "Held-out bags", f"true {name}", f"predicted {name}")
    return figure


def residuals(result: Assessment) -> Figure:
    """Plot each target's test errors against its predictions."""
    figure, panels = _each_target(result)
    for panel, name, true, predicted in panels:
        panel.scatter(predicted, true - predicted, s=9, alpha=0.5, linewidths=0)
        panel.axhline(0, color="0.4", linewidth=1)
        label(panel, "Residuals", f"predicted {name}", "true − predicted")
    return figure


def intervals(result: Assessment) -> Figure:
    """Plot the first target's intervals and true values, for bags from the lowest prediction to the highest."""
    (figure, (panel,)), prediction = new_figure(size=(9.6, 3.6)), result.prediction
    assert prediction.bounds is not None
    order = prediction.values[:, 0].argsort()
    shown = order[np.linspace(0, len(order) - 1, min(len(order), MOST_INTERVALS)).round().astype(int)]
    (lower, upper), true, places = prediction.bounds[:, shown, 0], result.test.targets[shown, 0], np.arange(len(shown))
    inside = (lower <= true) & (true <= upper)
    panel.vlines(places, lower, upper, linewidth=4, alpha=0.35, label="90% interval")
    panel.plot(places[inside], true[inside], ".", color="0.15", label="true value, inside")
    panel.plot(places[~inside], true[~inside], "x", color="tab:red", markersize=5, label="true value, outside")
    panel.set_xticks([])
    legend(panel)
    label(
        panel,
        "Intervals",
        f"{len(shown)} of the {len(order)} bags, evenly spaced in the order of their predictions",
        prediction.schema.targets[0],
    )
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
    title = f"Error under {metrics['noise_family']} noise"
    label(panel, title, "noise level (ratio of variances)", f"test {LABELS[error]}")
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
    label(panel, "Confusion matrix", "predicted class", "true class")
    return figure


def _each_class(result: Assessment) -> Iterator[tuple[str, Floats, NDArray[np.bool_]]]:
    """Yield the name, probabilities and members of each class that is present. Of two, one says it all."""
    classes = result.model.schema.classes
    for number in range(len(classes) == 2, min(len(classes), MOST_CLASSES)):
        if 0 < (members := result.test.targets[:, 0] == number).sum() < len(members):
            yield f" {classes[number][:24]}", result.prediction.values[:, number], members  # a leading _ hides a name


def roc(result: Assessment) -> Figure:
    """Plot each class's ROC curve against the rest."""
    from torchmetrics.functional.classification import binary_roc  # slow to import

    figure, (panel,) = new_figure()
    for name, probabilities, members in _each_class(result):
        curve = binary_roc(torch.tensor(probabilities), torch.tensor(members))[:2]
        panel.plot(*curve, label=f"{name}: AUC {torch.trapezoid(curve[1], curve[0]):.2f}")
    panel.plot([0, 1], [0, 1], color="0.4", linewidth=1, label=" chance")
    legend(panel)
    label(panel, "ROC", "share of the other bags that are called it", "share of the class's bags that are called it")
    return figure


def calibration(result: Assessment) -> Figure:
    """Plot how often a bag is of a class against its predicted probability."""
    figure, (panel,) = new_figure()
    for name, probabilities, members in _each_class(result):
        parts = np.array_split(probabilities.argsort(), np.clip(len(members) // 15, 2, 10))
        panel.plot(*([own[part].mean() for part in parts] for own in (probabilities, members)), marker="o", label=name)
    panel.plot([0, 1], [0, 1], color="0.4", linewidth=1, label=" calibrated")
    legend(panel)
    label(panel, "Calibration", "predicted probability", "share of those bags in the class")
    return figure
