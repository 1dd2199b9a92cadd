"""The files that hold a model's results."""

from pathlib import Path
from typing import Any

from phasenet.evaluation.assessment import Assessment
from phasenet.reports import plots
from phasenet.reports.figures import png
from phasenet.reports.page import write_page
from phasenet.reports.predictions import label_columns, prediction_columns, write_predictions
from phasenet.reports.summary import group_rows, quartile_rows, reliance_text, score_rows, scored_bags, verdict
from phasenet.reports.text import flatten
from phasenet.system.files import write_json

__all__ = ["write_results"]


def write_results(folder: Path, result: Assessment, config: dict[str, Any]) -> dict[str, bytes]:
    """Write ``predictions.csv``, ``metrics.json`` and ``report.html``, and return the report's PNG images."""
    test, metrics, schema, dataset = result.test, result.metrics, result.model.schema, result.test.dataset
    columns = prediction_columns(result.prediction) + label_columns("true", test.targets, schema)
    columns += [] if result.folds is None else [("fold", result.folds)]
    write_predictions(folder / "predictions.csv", dataset.schema.key, test.ids, columns, dataset.simulated)
    write_json(folder / "metrics.json", metrics)

    drawers = (
        [plots.confusion, plots.reliability] if schema.classes else [plots.predicted_against_true, plots.residuals]
    )
    drawers += [plots.error_against_noise] if metrics["noise"] else []
    images = {
        draw.__name__: png(draw(result)) for draw in (*drawers, plots.feature_reliance, plots.amplitudes_of_test_bags)
    }
    tables: dict[str, Any] = {f"Scores on {scored_bags(result)}": score_rows(metrics)}
    if not schema.classes:
        tables[f"By true {schema.targets[0]}"] = quartile_rows(metrics["by_target"])
        tables["By the number of points in a bag"] = quartile_rows(metrics["by_size"])
    if "by_group" in metrics:
        tables["By group"] = group_rows(metrics, 50)
    if "chosen" in metrics:
        tables["Chosen in fitting"] = [("what", "value"), *metrics["chosen"].items()]
    tables["Settings"] = [("option", "value"), *(item for item in flatten(config) if item[1] is not None)]
    title, notes = f"{metrics['model']} on {dataset.title}", [reliance_text(metrics), *dataset.remarks, dataset.note]
    write_page(
        folder / "report.html", title, verdict(metrics), notes, images, tables, not metrics["better_than_chance"]
    )
    return images
