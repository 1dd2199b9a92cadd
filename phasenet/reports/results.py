"""The files that hold a model's results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from phasenet.evaluation.assessment import Assessment
from phasenet.reports import insides, plots
from phasenet.reports.board import read_losses
from phasenet.reports.figures import png
from phasenet.reports.page import Section, write_page
from phasenet.reports.predictions import label_columns, prediction_columns, write_predictions
from phasenet.reports.rows import fold_rows, group_rows, noise_rows, quartile_rows, role_rows, score_rows
from phasenet.reports.summary import drivers_text, reliance_text, scored_bags, verdict
from phasenet.reports.text import flatten
from phasenet.system.files import write_json

__all__ = ["write_results"]

MOST_GROUPS = 20


def _drawn(result: Assessment, *drawers: Callable[[Assessment], Figure]) -> dict[str, bytes]:
    return {draw.__name__: _png(result, draw(result)) for draw in drawers}


def _png(result: Assessment, figure: Figure) -> bytes:
    if result.test.dataset.simulated:  # a figure is also seen alone
        figure.supxlabel("simulated data", x=1, ha="right", fontsize=8, color="0.4")
    return png(figure)


def _accuracy(result: Assessment) -> Section:
    metrics, schema = result.metrics, result.model.schema
    tables = {f"Scores on {scored_bags(result)}": score_rows(metrics)}
    if rows := fold_rows(metrics):
        tables["Scores in validation"] = rows
    if not schema.classes:
        tables[f"By true {schema.targets[0]}"] = quartile_rows(metrics["by_target"])
        tables["By the number of points in a bag"] = quartile_rows(metrics["by_size"])
    if "by_group" in metrics:
        tables["By group"] = group_rows(metrics, MOST_GROUPS)
    drawers = [plots.roc, plots.calibration, plots.confusion]
    if not schema.classes:
        drawers = [plots.predicted_against_true, plots.residuals] + [plots.intervals] * (
            result.prediction.bounds is not None
        )
    flagged = f"{metrics['flagged']:.1%} of these bags are flagged as unlike the training bags. By chance, 1% are."
    return Section("Accuracy", [flagged], tables, _drawn(result, *drawers))


def _fitting(result: Assessment, folder: Path) -> Section:
    chosen, images = result.metrics.get("chosen", {}), {}
    if losses := read_losses(folder):
        images["learning_curve"] = _png(result, insides.learning_curve(losses, chosen["best_epoch"]))
    weights = {name.removeprefix("weight_of_"): own for name, own in chosen.items() if name.startswith("weight_of_")}
    if weights:
        images["stack_weights"] = _png(result, insides.stack_weights(weights))
    rows = [(name.replace("_", " "), value) for name, value in chosen.items() if not name.startswith("weight_of_")]
    tables = {"Chosen in fitting": [("what", "value"), *rows]} if rows else {}
    return Section(
        f"The model: {result.metrics['model']}", [], tables, images | _drawn(result, insides.amplitudes_of_test_bags)
    )


def write_results(folder: Path, result: Assessment, config: dict[str, Any]) -> dict[str, bytes]:
    """Write ``predictions.csv``, ``metrics.json`` and ``report.html``, and return the report's PNG images."""
    test, metrics, schema, dataset = result.test, result.metrics, result.model.schema, result.test.dataset
    columns = prediction_columns(result.prediction) + label_columns("true", test.targets, schema)
    columns += [] if result.folds is None else [("fold", result.folds)]
    columns += [("novelty", result.prediction.novelty)]
    write_predictions(folder / "predictions.csv", dataset.schema.key, test.ids, columns, dataset.simulated)
    write_json(folder / "metrics.json", metrics)

    sections = [_accuracy(result)]
    if result.drivers:
        images = _drawn(result, insides.driving_points, insides.feature_reliance)
        sections.append(Section("What drives a prediction", [drivers_text(result), reliance_text(metrics)], {}, images))
    if metrics["noise"]:
        tables = {f"With {metrics['noise_family']} noise added to the points": noise_rows(metrics)}
        sections.append(Section("Under noise", [], tables, _drawn(result, plots.error_against_noise)))
    settings = [("option", "value"), *(item for item in flatten(config) if item[1] not in (None, []))]
    sections += [
        _fitting(result, folder),
        Section("The data", [*dataset.remarks, dataset.note], {"Columns": role_rows(schema)}),
        Section("Settings", [], {"": settings}),
    ]
    title = f"Predicting {', '.join(schema.targets)} from {dataset.title}"
    write_page(folder / "report.html", title, verdict(metrics), sections, not metrics["better_than_chance"])
    return {name: image for section in sections for name, image in section.images.items()}
