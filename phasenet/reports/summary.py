"""A run's results in words and short tables."""

from typing import Any

from phasenet.evaluation.assessment import Assessment
from phasenet.reports.text import aligned

__all__ = ["LABELS", "beats_the_mean", "quartile_rows", "reliance_text", "score_rows", "summary", "verdict"]

LABELS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "auc": "AUC",
    "coverage": "90% interval covers",
    "width": "its width",
    "bias": "bias",
}


def _cell(name: str, value: float | None) -> str:
    return "" if value is None else format(value, {"coverage": ".0%", "r2": "z.3f"}.get(name, "#.4g"))


def score_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Return a header and a row each for the mean predictor, the model, and every noise level."""
    names = [name for name in LABELS if name in metrics["test"]]
    rows = [
        [
            "",
            *(LABELS[name] for name in names),
            f"{LABELS[metrics['error']]} of 90% of the draws" if metrics["noise"] else "",
        ]
    ]

    def add(title: str, scores: dict[str, Any], band: str = "") -> None:
        rows.append([title, *(_cell(name, scores.get(name)) for name in names), band])
        for target, own in scores.get("targets", {}).items():
            add(f"  {target}", own)

    add("mean predictor", metrics["mean_predictor"])
    add(metrics["model"], metrics["test"])
    for noisy in metrics["noise"]:
        add(
            f"  + {metrics['noise_family']} noise, level {noisy['level']:g}",
            noisy,
            f"{noisy['p05']:#.4g} to {noisy['p95']:#.4g}",
        )
    return rows


def quartile_rows(parts: list[dict[str, Any]]) -> list[list[str]]:
    """Return a header, and a row for each range of targets or of sizes."""
    names = [name for name in ("bias", "coverage", "width") if name in parts[0]]
    rows = [
        [f"{p['from']:.6g} to {p['to']:.6g}", str(p["bags"]), *(_cell(name, p[name]) for name in names)] for p in parts
    ]
    return [["range", "bags", *(LABELS[name] for name in names)], *rows]


def beats_the_mean(metrics: dict[str, Any]) -> bool:
    """Return whether the model's test error is below the mean predictor's."""
    return metrics["test"][metrics["error"]] < metrics["mean_predictor"][metrics["error"]]


def verdict(metrics: dict[str, Any]) -> str:
    """Say how the model compares with predicting the mean, or each class's share."""
    if not beats_the_mean(metrics):
        return "The model did not beat the mean predictor on the test bags. Do not rely on it."
    error = metrics["error"]
    ratio = metrics["test"][error] / metrics["mean_predictor"][error]
    return f"The model's test {LABELS[error]} is {ratio:.2f} of the mean predictor's."


def reliance_text(metrics: dict[str, Any]) -> str:
    """Say which features the model relies on, and how far on phase."""
    rises, share = metrics["reliance"]["features"], metrics["reliance"]["phase_share"]
    if not beats_the_mean(metrics) or max(rises.values()) <= 0:
        return ""
    leading = [
        name for name in sorted(rises, key=rises.get, reverse=True)[:5] if rises[name] > 0.1 * max(rises.values())
    ]
    text = f"It relies most on {', '.join(leading)}."
    return (
        text
        if share is None
        else f"{text} About {share:.0%} of its accuracy comes from phase and {1 - share:.0%} from amplitude."
    )


def summary(result: Assessment) -> str:
    """Return the text that a command prints."""
    dataset, metrics = result.test.dataset, result.metrics
    heading = f"{dataset.title}: {', '.join(metrics['targets'])} of {len(result.test)} test bags"
    lines = ["", heading, aligned(score_rows(metrics)), "", verdict(metrics), reliance_text(metrics)]
    if metrics["noise"] and getattr(result.model.settings, "noise", None) == 0:
        lines.append(
            "It was not prepared for noise. model.noise=3 trades some clean accuracy for much less noisy error."
        )
    if validation := metrics.get("validation"):
        kind = f"{len(validation['folds'])}-fold cross-validation" if "folds" in validation else "Validation"
        chosen = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in metrics["chosen"].items())
        lines.append(f"{kind} {LABELS[metrics['error']]} is {validation[metrics['error']]:#.4g} ({chosen}).")
    return "\n".join([*lines, dataset.note])
