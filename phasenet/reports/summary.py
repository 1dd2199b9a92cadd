"""A run's results in words and short tables."""

from typing import Any

from phasenet.evaluation.assessment import Assessment
from phasenet.reports.text import aligned

__all__ = ["LABELS", "group_rows", "quartile_rows", "reliance_text", "score_rows", "scored_bags", "summary", "verdict"]

PRINTED_GROUPS = 12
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
    ranges = (metrics["confidence"].get(name) for name in names)
    cells = (" to ".join(_cell(name, end) for end in ends or []) for name, ends in zip(names, ranges, strict=True))
    rows.append(["  95% confidence", *cells, ""])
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


def group_rows(metrics: dict[str, Any], most: int) -> list[list[str]]:
    """Return a header and a row for each group, or for the ``most`` groups with the largest errors."""
    error, groups = metrics["error"], metrics["by_group"]
    shown = groups if len(groups) <= most else sorted(groups, key=lambda own: -own[error])[:most]
    rows = [
        [own["group"], str(own["bags"]), _cell(error, own[error]), _cell(error, own["mean_predictor"])] for own in shown
    ]
    return [
        ["group" if shown is groups else f"worst of {len(groups)} groups", "bags", LABELS[error], "mean predictor's"],
        *rows,
    ]


def scored_bags(result: Assessment) -> str:
    """Say which bags the scores rest on."""
    folds = result.metrics["folds"]
    return (
        f"all {len(result.test)} bags, by {len(folds)}-fold cross-validation"
        if folds
        else f"{len(result.test)} test bags"
    )


def verdict(metrics: dict[str, Any]) -> str:
    """Say how the model compares with predicting the mean, or each class's share."""
    error, (low, high) = metrics["error"], metrics["confidence"]["error_ratio"]
    ratio = metrics["test"][error] / max(metrics["mean_predictor"][error], 1e-300)
    text = f"{LABELS[error]} is {ratio:.2f} of the mean predictor's (95% confidence: {low:.2f} to {high:.2f})."
    if metrics["better_than_chance"]:
        return f"The model's {'cross-validated' if metrics['folds'] else 'test'} {text}"
    return f"The model is no better than chance, so do not rely on it. Its {text}"


def reliance_text(metrics: dict[str, Any]) -> str:
    """Say which features the model relies on, and how far on phase."""
    rises, share = metrics["reliance"]["features"], metrics["reliance"]["phase_share"]
    if not metrics["better_than_chance"] or max(rises.values()) <= 0:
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
    heading = f"{dataset.title}: {', '.join(metrics['targets'])} of {scored_bags(result)}"
    lines = ["", heading, aligned(score_rows(metrics)), ""]
    if 0 < len(metrics.get("by_group", [])) <= PRINTED_GROUPS:
        lines += [aligned(group_rows(metrics, PRINTED_GROUPS)), ""]
    lines += [verdict(metrics), reliance_text(metrics)]
    if metrics["noise"] and getattr(result.model.settings, "noise", None) == 0:
        lines.append(
            "It was not prepared for noise. model.noise=3 trades some clean accuracy for much less noisy error."
        )
    if validation := metrics.get("validation"):
        kind = f"{len(validation['folds'])}-fold cross-validation" if "folds" in validation else "Validation"
        chosen = ", ".join(
            f"{name.replace('_', ' ')} {value:g}"
            for name, value in metrics["chosen"].items()
            if not name.startswith("weight")
        )
        lines.append(f"{kind} {LABELS[metrics['error']]} is {validation[metrics['error']]:#.4g} ({chosen}).")
    return "\n".join([*lines, *dataset.remarks, dataset.note])
