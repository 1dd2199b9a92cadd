"""One table and plot that compare the runs of a sweep."""

import json
from pathlib import Path
from typing import Any

import yaml

from phasenet.reports.figures import label, new_figure, png
from phasenet.reports.rows import LABELS
from phasenet.reports.text import aligned, flatten
from phasenet.system.files import atomic
from phasenet.tables.writer import write_table

__all__ = ["summarise_sweep"]

MOST_PLOTTED = 40


def _labels(configs: list[dict[str, Any]]) -> list[str]:
    """Describe each run by its model, and by the settings in which it differs from a run of the same model and data."""
    labels = []
    for config in configs:
        peers = [other for other in configs if all(other[key] == config[key] for key in ("model.name", "dataset.name"))]
        own = [
            f"{name}={value}"
            for name, value in config.items()
            if name != "fingerprint" and any(other.get(name) != value for other in peers)
        ]
        labels.append(" ".join([config["model.name"], *own]))
    return labels


def summarise_sweep(folder: Path, runs: list[Path]) -> str:
    """Write ``sweep.csv`` and ``sweep.png`` for finished runs, and return the table as text.

    Runs are ranked by validation error, separately for each data set and target.
    """
    configs = [dict(flatten(yaml.safe_load((run / "config.yaml").read_text(encoding="utf-8")))) for run in runs]
    rows = []
    for run, config, settings in zip(runs, configs, _labels(configs), strict=True):
        metrics = json.loads((run / "metrics.json").read_text(encoding="utf-8"))
        data = f"{metrics['dataset']}{' (simulated)' * metrics['simulated']}: {', '.join(metrics['targets'])}"
        scores = {f"{part}_error": metrics[part][metrics["error"]] for part in ("validation", "test", "mean_predictor")}
        rows.append(
            {
                "data": data,
                "settings": settings,
                "error": LABELS[metrics["error"]],
                **scores,
                "run": run.name,
                "path": config.get("dataset.path"),
            }
        )
    rows.sort(key=lambda row: (row["data"], str(row["path"]), row["validation_error"]))
    write_table(folder / "sweep.csv", [(name, [row[name] for row in rows]) for name in rows[0] if name != "path"])

    tasks = {task: [row for row in rows if row["data"] == task] for task in dict.fromkeys(row["data"] for row in rows)}
    height = 1.6 + 0.28 * min(MOST_PLOTTED, max(map(len, tasks.values())))
    figure, axes = new_figure(len(tasks), (5 + 0.08 * max(len(row["settings"]) for row in rows), height))
    tables = []
    for panel, (task, ranked) in zip(axes, tasks.items(), strict=True):
        shown = ranked[:MOST_PLOTTED]
        for part, marker in ("validation", "o"), ("test", "x"):
            panel.plot([row[f"{part}_error"] for row in shown], range(len(shown)), marker, label=part)
        panel.set_yticks(range(len(shown)), [row["settings"] for row in shown], parse_math=False)
        panel.set_ylim(len(shown) - 0.5, -0.5)
        panel.grid(axis="y", color="0.9")
        label(panel, task, ranked[0]["error"], "")
        cells = [
            [r["settings"], *(f"{r[f'{p}_error']:#.4g}" for p in ("validation", "test", "mean_predictor")), r["run"]]
            for r in ranked
        ]
        tables.append(aligned([[task, f"validation {ranked[0]['error']}", "test", "mean predictor", "run"], *cells]))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False)
    with atomic(folder / "sweep.png") as temporary:
        temporary.write_bytes(png(figure))
    return "\n\n".join(tables)
