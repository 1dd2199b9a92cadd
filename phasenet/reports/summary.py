"""The short table that ends a run."""

from typing import Any

from phasenet.reports.text import aligned
from phasenet.training.scoring import Assessment

__all__ = ["beats_the_mean", "score_rows", "summary", "verdict"]


def score_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Return a header and a row each for the mean predictor, the model, and every noise level."""

    def row(name: str, scores: dict[str, Any]) -> list[str]:
        return [
            name,
            f"{scores['rmse']:#.4g}",
            f"{scores['mae']:#.4g}",
            "" if scores["r2"] is None else f"{scores['r2']:.3f}",
            "",
        ]

    rows = [["", "RMSE", "MAE", "R²", "5th to 95th" if metrics["noise"] else ""]]
    for name, scores in ("mean predictor", metrics["mean_predictor"]), (metrics["model"], metrics["test"]):
        rows += [row(name, scores), *(row(f"  {target}", own) for target, own in scores.get("targets", {}).items())]
    for noisy in metrics["noise"]:
        name = f"  + {metrics['noise_family']} noise, level {noisy['level']:g}"
        rows.append([name, f"{noisy['rmse']:#.4g}", "", "", f"{noisy['p05']:#.4g} to {noisy['p95']:#.4g}"])
    return rows


def beats_the_mean(metrics: dict[str, Any]) -> bool:
    """Return whether the model's test error is below the mean predictor's."""
    return metrics["test"]["rmse"] < metrics["mean_predictor"]["rmse"]


def verdict(metrics: dict[str, Any]) -> str:
    """Say how the model compares with predicting the mean."""
    own, mean = metrics["test"]["rmse"], metrics["mean_predictor"]["rmse"]
    if not beats_the_mean(metrics):
        return "The model did not beat the mean predictor on the test bags. Do not rely on it."
    return f"The model's test RMSE is {own / mean:.2f} of the mean predictor's."


def summary(result: Assessment) -> str:
    """Return the text that a command prints."""
    dataset = result.test.dataset
    heading = f"{dataset.title}: {', '.join(result.model.schema.targets)} of {len(result.test)} test bags"
    lines = ["", heading, aligned(score_rows(result.metrics)), "", verdict(result.metrics)]
    if validation := result.metrics.get("validation"):
        kind = f"{len(validation['folds'])}-fold cross-validation" if "folds" in validation else "Validation"
        chosen = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in result.metrics["chosen"].items())
        lines.append(f"{kind} RMSE is {validation['rmse']:#.4g} ({chosen}).")
    return "\n".join([*lines, dataset.note])
