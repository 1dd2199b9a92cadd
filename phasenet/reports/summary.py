"""A run's results in words."""

from typing import Any

from phasenet.evaluation.assessment import Assessment
from phasenet.reports.rows import LABELS, group_rows, noise_rows, score_rows
from phasenet.reports.text import aligned

__all__ = ["drivers_text", "reliance_text", "scored_bags", "summary", "verdict"]

PRINTED_GROUPS = 12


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


def drivers_text(result: Assessment) -> str:
    """Say, in one sentence, which points drive the predictions."""
    if result.drivers is None:
        return ""
    return f"The points {'; those '.join(side.description for side in result.drivers.sides)}."


def summary(result: Assessment) -> str:
    """Return the text that a command prints."""
    dataset, metrics = result.test.dataset, result.metrics
    heading = f"{dataset.title}: {', '.join(metrics['targets'])} of {scored_bags(result)}"
    lines = ["", heading, aligned(score_rows(metrics)), ""]
    if metrics["noise"]:
        lines += [aligned(noise_rows(metrics)), ""]
    if 0 < len(metrics.get("by_group", [])) <= PRINTED_GROUPS:
        lines += [aligned(group_rows(metrics, PRINTED_GROUPS)), ""]
    lines += filter(None, [verdict(metrics), reliance_text(metrics), drivers_text(result)])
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
