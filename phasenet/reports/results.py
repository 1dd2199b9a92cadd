"""The files that hold a model's results."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from phasenet.files import atomic
from phasenet.reports import plots
from phasenet.tables import write_table
from phasenet.training.scoring import Assessment

__all__ = ["write_results"]


def _named(kind: str, values: NDArray[np.float64], targets: list[str]) -> list[tuple[str, NDArray[np.float64]]]:
    return [(kind if len(targets) == 1 else f"{kind}_{name}", values[:, i]) for i, name in enumerate(targets)]


def write_results(folder: Path, result: Assessment, config: dict[str, Any]) -> dict[str, Figure]:
    """Write ``predictions.csv`` and ``metrics.json``, and return the figures that were drawn."""
    test, targets = result.test, result.model.schema.targets
    columns: list[tuple[str, Any]] = [(test.dataset.schema.bag, test.ids)]
    columns += _named("prediction", result.predictions, targets) + _named("true", test.targets, targets)
    if test.dataset.simulated:
        columns.append(("data", ["simulated"] * len(test)))
    write_table(folder / "predictions.csv", columns)
    with atomic(folder / "metrics.json") as temporary:
        temporary.write_text(json.dumps(result.metrics, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    figures = {"predicted_against_true": plots.predicted_against_true(result)}
    if result.metrics["noise"]:
        figures["error_against_noise"] = plots.error_against_noise(result.metrics, test.dataset.title)
    return figures
