"""Why the paper's networks lose accuracy under noise: its Figure 3 over seeds, bag sizes and observed data.

python scripts/study_invariance.py [--data FOLDER] [--seeds N] [--bags N] [--out FOLDER]

Every error is the test RMSE over the mean predictor's. Each seed has its own split, first weights and noise.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from shared_data import real_scores, real_set
from timing import print_header, print_row

from phasenet import Bags
from phasenet.datasets import Split, load_split
from phasenet.datasets.splits import SplitOptions, split_dataset
from phasenet.models import BagModel, model_settings
from phasenet.nn.noise import bag_noise
from phasenet.reports.figures import label, new_figure
from phasenet.schema import Schema, default_names
from phasenet.tables.dataset import Dataset
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

LEVELS, SIZES, COPIES = [0, 0.25, 0.5, 1, 2, 3], [100, 1000], [1, 10, 100]
MODELS = [("phase_net", 0), ("fourier_net", 0), ("phase_net", 3), ("fourier_net", 3)]
PARTS = {"test_fraction": 0.2, "validation_fraction": 0.15, "calibration_fraction": 0}


def trained(split: Split, name: str, noise: float, seed: int) -> BagModel:
    job = Job(split, TrainerOptions.of(enable_progress_bar=False), seed)
    model = fit(model_settings(name, noise=noise), job).model
    model.caution = None  # the paper's methods do not fall back on the training labels
    return model


def error(model: BagModel, split: Split, level: float, seed: int, copies: int = 1) -> float:
    """Add the paper's noise. Copies of each point, each with its own draw, shrink only the noise's sampling error."""
    generator, outputs = torch.Generator().manual_seed(seed), []
    for block in split.test.blocks(copies * model.schema.width):
        bags = model.encoder(block)
        bags = Bags.from_sizes(bags.points.repeat_interleave(copies, 0), bags.sizes * copies)
        noise = bag_noise(bags, torch.full([bags.num_features], float(level)), generator=generator)
        outputs.append(model.run([bags.with_points(bags.points + noise)]))
    errors = model.decode(torch.cat(outputs)).values - split.test.targets
    return float(np.linalg.norm(errors) / np.linalg.norm(split.test.targets - split.train.targets.mean()))


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.2f} ({min(values):.2f}–{max(values):.2f})"


def title(name: str, noise: float) -> str:
    return f"{name}, noise={noise}" if noise else name


def simulated(seeds: int, bags: int, path: Path) -> None:
    figure, axes = new_figure(len(SIZES))
    print_header("aerosol_sim", "pixels", "clean", "level 1", "level 3", *(f"level 3, {k} copies" for k in COPIES[1:]))
    for size, panel in zip(SIZES, axes, strict=True):
        splits = [
            load_split("aerosol_sim", num_bags=bags, bag_size=size, split_seed=seed, **PARTS) for seed in range(seeds)
        ]
        for name, noise in MODELS:
            found = defaultdict(list)
            for seed, split in enumerate(splits):
                model = trained(split, name, noise, seed)
                for case in [(level, 1) for level in LEVELS] + [(3, k) for k in COPIES[1:]]:
                    found[case].append(error(model, split, case[0], seed, case[1]))
            cases = [(0, 1), (1, 1), *((3, k) for k in COPIES)]
            print_row([title(name, noise), size, *(spread(found[case]) for case in cases)])
            curves = np.array([found[level, 1] for level in LEVELS])
            style = {"color": "C0" if name == "phase_net" else "C1"}
            panel.plot(LEVELS, curves.mean(1), "--" if noise else "-", label=title(name, noise), **style)
            panel.fill_between(LEVELS, curves.min(1), curves.max(1), alpha=0.15, linewidth=0, **style)
        panel.axhline(1, color="0.4", linewidth=1)
        panel.sharey(axes[0])
        label(panel, f"Simulated bags of {size:,} pixels", "noise level", "RMSE over the mean predictor's")
    axes[-1].legend(frameon=False)
    figure.savefig(path, dpi=100)


def observed(folder: Path, seeds: int) -> None:
    print_header("clean / level 3 / with 100 copies", "median points", *(title(*model) for model in MODELS))
    for key in real_scores(folder).index:
        if (own := real_set(folder, key)).classes:
            continue
        bags, cells = Bags.from_list(own.bags), []
        schema = Schema(default_names(bags.num_features), ["y"], task="regression")
        data = Dataset(key, schema, bags, own.y[:, None], [], own.groups)
        splits = [split_dataset(data, SplitOptions(**PARTS, split_seed=seed)) for seed in range(seeds)]
        for name, noise in MODELS:
            found = []
            for seed, split in enumerate(splits):
                model = trained(split, name, noise, seed)
                found.append([error(model, split, level, seed, copies) for level, copies in [(0, 1), (3, 1), (3, 100)]])
            cells.append(" / ".join(f"{value:.2f}" for value in np.mean(found, 0)))
        print_row([key, int(bags.sizes.median()), *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="the benchmark data, for the observed regression sets")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--bags", type=int, default=800, help="simulated")
    parser.add_argument("--out", type=Path, default=Path("outputs/reproduction"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    simulated(arguments.seeds, arguments.bags, arguments.out / "figure3_seeds.png")
    if arguments.data:
        observed(arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
