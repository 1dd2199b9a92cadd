"""The files that hold a model's results."""

from pathlib import Path
from typing import Any

from phasenet.files import write_json
from phasenet.reports import plots
from phasenet.reports.figures import png
from phasenet.reports.page import write_page
from phasenet.reports.predictions import by_target, write_predictions
from phasenet.reports.summary import beats_the_mean, score_rows, verdict
from phasenet.reports.text import flatten
from phasenet.training.scoring import Assessment

__all__ = ["write_results"]


def write_results(folder: Path, result: Assessment, config: dict[str, Any]) -> dict[str, bytes]:
    """Write ``predictions.csv``, ``metrics.json`` and ``report.html``, and return the report's PNG images."""
    test, metrics, targets = result.test, result.metrics, result.model.schema.targets
    columns = by_target("prediction", result.predictions, targets) + by_target("true", test.targets, targets)
    write_predictions(folder / "predictions.csv", test.dataset.schema.bag, test.ids, columns, test.dataset.simulated)
    write_json(folder / "metrics.json", metrics)

    figures = {"predicted_against_true": plots.predicted_against_true(result), "residuals": plots.residuals(result)}
    if metrics["noise"]:
        figures["error_against_noise"] = plots.error_against_noise(metrics, test.dataset.title)
    figures["test_amplitudes"] = plots.amplitudes(result)
    images = {name: png(figure) for name, figure in figures.items()}
    tables: dict[str, Any] = {f"Scores on {len(test)} test bags": score_rows(metrics)}
    if "chosen" in metrics:
        tables["Chosen on the validation bags"] = [("what", "value"), *metrics["chosen"].items()]
    tables["Settings"] = [("option", "value"), *((name, value) for name, value in flatten(config) if value is not None)]
    title = f"{metrics['model']} on {test.dataset.title}"
    write_page(
        folder / "report.html",
        title,
        verdict(metrics),
        [test.dataset.note],
        images,
        tables,
        not beats_the_mean(metrics),
    )
    return images
