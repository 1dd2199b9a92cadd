"""Redraw Table 1 and Figures 3 and 4 of Law, Yau and Sejdinovic (2017).

python scripts/reproduce.py [--full] [--out FOLDER] [--misr1 FILE]

The aerosol experiment uses the real MISR1 if it is at hand or can be downloaded, and otherwise simulated pixels.
The clusters are always simulated. Every output says which.
"""

import argparse
import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from timing import print_header, print_row

from phasenet.datasets import Split, load_split
from phasenet.errors import InputError
from phasenet.evaluation.assessment import pooled
from phasenet.evaluation.noise_sweep import NoiseOptions, noisy_prediction
from phasenet.models import BagModel, model_settings
from phasenet.options import defaults
from phasenet.reports.figures import label, new_figure
from phasenet.system.files import write_json
from phasenet.training.crossval import cross_validate
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

LEVELS = [0.25, 0.5, 1.0, 2.0, 3.0]
NO_INTERVALS = {"validation_fraction": 0.2, "calibration_fraction": 0}  # the paper has none
PROTOCOLS = ["paper", "physical"]
TABLE_1 = {
    "mean": "0.16",
    "plrr": "0.021 (0.018, 0.024)",
    "glrr": "0.033 (0.030, 0.037)",
    "lgrr": "0.032 (0.028, 0.036)",
    "pgrr": "0.021 (0.017, 0.024)",
    "ggrr": "0.018 (0.015, 0.019)",
}


@dataclass
class Effort:
    noisy_sets: int  # of aerosol test bags, at each level
    network_grid: dict[str, list[float]]  # searched by 3-fold cross-validation
    splits: int  # of the clusters
    draws: int  # of frequencies, for each split


QUICK = Effort(100, {}, 3, 1)
FULL = Effort(
    100, {"learning_rate": [0.001, 0.004], "frequency_penalty": [1e-5, 1e-3], "bandwidth": [1.0, 3.0]}, 10, 50
)

# For each model and protocol, mean squared errors of shape (1 + levels, runs). The first row is without noise.
Errors = dict[str, dict[str, np.ndarray]]


def squared_errors(model: BagModel, split: Split, repeats: int, seed: int) -> dict[str, np.ndarray]:
    model.caution = None  # the paper's methods do not fall back on the training labels
    clean = np.full((1, repeats), np.mean((model.prediction(split.test).values - split.test.targets) ** 2))
    errors = {}
    for protocol in PROTOCOLS:
        noise = NoiseOptions.of(levels=LEVELS, repeats=repeats, protocol=protocol)
        noisy = noisy_prediction(model, split.test, noise, seed).values
        errors[protocol] = np.concatenate([clean, ((noisy - split.test.targets) ** 2).mean((2, 3))])
    return errors


def mean_error(split: Split) -> float:
    return float(np.mean((split.test.targets - split.train.targets.mean()) ** 2))


def aerosol(split: Split, effort: Effort) -> Errors:
    network, ridge = defaults("experiment/aerosol_network"), defaults("experiment/aerosol_ridge")
    options, errors = TrainerOptions.of(**network["trainer"], enable_progress_bar=False), {}
    for name in ("plrr", "glrr", "phase_net", "fourier_net"):
        preset, grid = (network["model"], effort.network_grid) if name.endswith("net") else (ridge["model"], {})
        tried = [
            model_settings(name, **preset | dict(zip(grid, values, strict=True)))
            for values in itertools.product(*grid.values())
        ]
        best = (
            min(
                tried,
                key=lambda settings: sum(
                    error**2 for error in pooled(cross_validate(settings, Job(split, options, 0), 3, 0))[2]
                ),
            )
            if grid
            else tried[0]
        )
        errors[name] = squared_errors(fit(best, Job(split, options, 0)).model, split, effort.noisy_sets, 0)
    return errors


def dark_matter(effort: Effort) -> tuple[Errors, list[float]]:
    runs, means = defaultdict(list), []
    for split_seed in range(effort.splits):
        split = load_split("dark_matter", split_seed=split_seed, **NO_INTERVALS)
        means.append(mean_error(split))
        for seed in range(split_seed * effort.draws, (split_seed + 1) * effort.draws):
            for name in list(TABLE_1)[1:]:  # a seed gives every model the same frequencies, as in the paper
                model = fit(model_settings(name), Job(split, TrainerOptions.of(), seed)).model
                runs[name].append(squared_errors(model, split, 1, seed))
    return {name: {p: np.hstack([run[p] for run in own]) for p in PROTOCOLS} for name, own in runs.items()}, means


def band(values: np.ndarray) -> str:
    low, high = np.percentile(values, [5, 95])
    return f"{np.mean(values):.3f} ({low:.3f}, {high:.3f})"


def show(errors: Errors, mean: float, metric: str, title: str, path: Path) -> None:
    """Print and draw an error against the noise level, under both protocols."""
    power, levels = 0.5 if metric == "RMSE" else 1, [0, *LEVELS]
    figure, axes = new_figure(2)
    for panel, protocol in zip(axes, PROTOCOLS, strict=True):
        for name, own in errors.items():
            values = own[protocol] ** power
            panel.plot(levels, values.mean(1), marker="o", markersize=3, label=name)
            panel.fill_between(levels, *np.percentile(values, [5, 95], axis=1), alpha=0.2, linewidth=0)
        panel.axhline(mean**power, color="0.4", linestyle="--", linewidth=1, label="mean")
        panel.set_yscale("log")
        panel.sharey(axes[0])
        label(panel, f"{title}, {protocol} noise", "noise level", f"test {metric}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path.with_suffix(".png"), dpi=100)
    squared = {name: {protocol: values.tolist() for protocol, values in own.items()} for name, own in errors.items()}
    write_json(path.with_suffix(".json"), {"data": title, "levels": levels, "mean_predictor_mse": mean, "mse": squared})
    print_header(
        f"{metric} on {title}; mean predictor {mean**power:.3f}",
        "clean",
        *(f"{p}, level {n}" for p in PROTOCOLS for n in (1, 3)),
    )
    for name, own in errors.items():
        print_row(
            [
                name,
                *(
                    f"{(own[p][levels.index(n)] ** power).mean():.3f}"
                    for p, n in [("paper", 0), *itertools.product(PROTOCOLS, (1, 3))]
                ),
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true", help="the paper's 10 splits × 50 draws, and tuned networks")
    parser.add_argument("--splits", type=int, help="of the clusters, in place of the setting's own number")
    parser.add_argument("--draws", type=int, help="of frequencies for each split, likewise")
    parser.add_argument("--misr1", help="a copy of MISR1.mat")
    parser.add_argument("--out", type=Path, default=Path("outputs/reproduction"))
    arguments = parser.parse_args()
    effort = FULL if arguments.full else QUICK
    effort.splits, effort.draws = arguments.splits or effort.splits, arguments.draws or effort.draws
    arguments.out.mkdir(parents=True, exist_ok=True)

    try:
        split = load_split("aerosol", path=arguments.misr1, **NO_INTERVALS)
    except InputError as error:
        if arguments.misr1:
            raise SystemExit(f"error: {error}") from None
        print(f"{error}\nGoing on with simulated pixels.")
        split = load_split("aerosol_sim", **NO_INTERVALS)
    show(aerosol(split, effort), mean_error(split), "RMSE", split.test.dataset.title, arguments.out / "figure3")

    errors, means = dark_matter(effort)
    show(errors, float(np.mean(means)), "MSE", "dark_matter (simulated)", arguments.out / "figure4")
    print_header(
        "Table 1: MSE (5th, 95th percentile)", f"simulated clusters, {effort.splits * effort.draws} runs", "paper"
    )
    for name, published in TABLE_1.items():
        print_row([name, band(np.array(means) if name == "mean" else errors[name]["paper"][0]), published])


if __name__ == "__main__":
    main()
