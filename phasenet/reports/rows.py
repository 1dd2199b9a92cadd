"""A run's results as short tables, each with a header."""

from typing import Any

from phasenet.schema import Schema

__all__ = ["LABELS", "fold_rows", "group_rows", "noise_rows", "quartile_rows", "role_rows", "score_rows"]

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
    "flagged": "flagged",
}


def _cell(name: str, value: float | None) -> str:
    return "" if value is None else format(value, {"coverage": ".0%", "flagged": ".0%", "r2": "z.3f"}.get(name, "#.4g"))


def _rows(title: str, scores: dict[str, Any], names: list[str]) -> list[list[str]]:
    """Return a row of scores, and then one for each of several targets."""
    each = {title: scores} | {f"  {target}": own for target, own in scores.get("targets", {}).items()}
    return [[first, *(_cell(name, own.get(name)) for name in names)] for first, own in each.items()]


def score_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Return a row each for the mean predictor, the model, and its scores' intervals."""
    names = [name for name in LABELS if name in metrics["test"]]
    ranges = [" to ".join(_cell(name, end) for end in metrics["confidence"].get(name, [])) for name in names]
    return [
        ["", *(LABELS[name] for name in names)],
        *_rows("mean predictor", metrics["mean_predictor"], names),
        *_rows(metrics["model"], metrics["test"], names),
        ["  95% confidence", *ranges],
    ]


def fold_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Return the scores on the validation bags, or those of a cross-validation and each of its folds."""
    error, found = metrics["error"], metrics.get("validation", {})
    folds, names = found.get("folds") or metrics["folds"] or [], [name for name in LABELS if name in found] or [error]
    rows = _rows(f"{len(folds)}-fold cross-validation" if folds else "validation bags", found, names) if found else []
    rows += [row for number, own in enumerate(folds) for row in _rows(f"  fold {number}", {error: own}, names)]
    return rows and [["", *(LABELS[name] for name in names)], *rows]


def noise_rows(metrics: dict[str, Any]) -> list[list[str]]:
    """Return a row for each noise level."""
    names = [name for name in LABELS if name in metrics["noise"][0]]
    header = [
        f"{metrics['noise_family']} noise",
        *(LABELS[name] for name in names),
        f"{LABELS[metrics['error']]} of 90% of the draws",
    ]
    return [header] + [
        [*_rows(f"level {own['level']:g}", own, names)[0], f"{own['p05']:#.4g} to {own['p95']:#.4g}"]
        for own in metrics["noise"]
    ]


def role_rows(schema: Schema) -> list[list[str]]:
    """Return a row for each role that any column has."""
    roles: dict[str, list[Any]] = {
        "label": schema.targets,
        "bag": [schema.bag],
        "group": [schema.group],
        "features": schema.measured,
        "taken without sign": schema.absolute,
        "weight": [schema.weight],
        "errors": [f"{error} (of {name})" for name, error in schema.errors.items()],
        "categories": schema.categorical,
        "covariates": schema.covariates,
        "left out": schema.left_out,
    }
    return [
        ["role", "columns"],
        *([role, ", ".join(filter(None, names))] for role, names in roles.items() if any(names)),
    ]


def quartile_rows(parts: list[dict[str, Any]]) -> list[list[str]]:
    """Return a row for each range of targets or of sizes."""
    names = [name for name in ("bias", "coverage", "width") if name in parts[0]]
    rows = [
        [f"{p['from']:.6g} to {p['to']:.6g}", str(p["bags"]), *(_cell(name, p[name]) for name in names)] for p in parts
    ]
    return [["range", "bags", *(LABELS[name] for name in names)], *rows]


def group_rows(metrics: dict[str, Any], most: int) -> list[list[str]]:
    """Return a row for each group, or for the ``most`` groups with the largest errors."""
    error, groups = metrics["error"], metrics["by_group"]
    shown = groups if len(groups) <= most else sorted(groups, key=lambda own: -own[error])[:most]
    rows = [
        [own["group"], str(own["bags"]), _cell(error, own[error]), _cell(error, own["mean_predictor"])] for own in shown
    ]
    return [
        ["group" if shown is groups else f"worst of {len(groups)} groups", "bags", LABELS[error], "mean predictor's"],
        *rows,
    ]
