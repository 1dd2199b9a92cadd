"""Compare ``robust`` with the paper's models, gradient boosting and Deep Sets, on five splits of each data set.

python scripts/study_robust.py DATA_FOLDER [--splits N] [--only reflectance,musk] [--out FOLDER]

Every model gets the same bags, and chooses its settings on the validation bags. Each job runs on one thread, and its
result is kept in the output folder, so an interrupted study goes on where it stopped.
"""

import argparse
import copy
import json
import multiprocessing
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.ticker import LogLocator
from shared_data import SIMULATED, simulated_split
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits
from timing import print_header, print_row
from torch import Tensor, nn

from phasenet import Bags
from phasenet.datasets import Split, load_dataset, load_split
from phasenet.estimators import BagClassifier
from phasenet.evaluation.assessment import assess
from phasenet.evaluation.noise_sweep import NoiseOptions
from phasenet.models import MODELS, model_settings
from phasenet.nn.encoder import Encoder
from phasenet.nn.noise import bag_noise, training_levels, with_training_noise
from phasenet.reports.figures import label, new_figure
from phasenet.system.files import write_json
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

REGRESSIONS = [*SIMULATED, "clusters_30", "log_mass", "log_luminosity"]
MIL = {"musk": "musk1.csv", "birds": "birds_brown_creeper.csv"}
NOISES = [("gaussian", level) for level in (0, 1, 3, 10)] + [
    (f, 3) for f in ("laplace", "student_t", "uniform", "cauchy")
]
NOISE = model_settings("robust").noise
# A fitted peer maps standardised bags to predictions in the targets' units.
Predictor = Callable[[Bags], np.ndarray]


def quantiles(bags: Bags) -> np.ndarray:
    levels = [0, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 1]
    return np.stack([np.quantile(bag.numpy(), levels, axis=0).ravel() for bag in bags])


def boosting(train: Bags, y: np.ndarray, validation: Bags, truth: np.ndarray) -> Predictor:
    features, held_out = quantiles(train), quantiles(validation)
    options = {
        "learning_rate": 0.05,
        "max_iter": 500,
        "early_stopping": True,
        "n_iter_no_change": 20,
        "random_state": 0,
    }
    grid = [HistGradientBoostingRegressor(max_leaf_nodes=leaves, min_samples_leaf=5, **options) for leaves in (6, 16)]
    best = min(
        grid, key=lambda m: np.mean((m.fit(features, y, X_val=held_out, y_val=truth).predict(held_out) - truth) ** 2)
    )
    return lambda bags: best.predict(quantiles(bags))


class DeepSets(nn.Module):
    def __init__(self, features: int, width: int = 64) -> None:
        super().__init__()
        self.points = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.pooled = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, bags: Bags) -> Tensor:
        codes = self.points(bags.points)
        sums = codes.new_zeros(len(bags), codes.shape[1]).index_add(0, torch.repeat_interleave(bags.sizes), codes)
        return self.pooled(sums / bags.sizes[:, None])[:, 0]


def deep_sets(noise: float, train: Bags, y: np.ndarray, validation: Bags, truth: np.ndarray) -> Predictor:
    """Train with ``robust``'s noise, epochs and choice of the best epoch, at the better of two settings."""
    targets, wanted = (torch.from_numpy((own - y.mean()) / y.std()).float() for own in (y, truth))
    rng, batches, epochs, fits = (
        np.random.default_rng(0),
        max(16, -(-len(train) // 64)),
        TrainerOptions.of().max_epochs,
        [],
    )
    checks = [validation, with_training_noise(validation, np.full(len(validation), noise / 2), rng)]
    for rate, decay in (0.003, 0.3), (0.01, 0.03):
        torch.manual_seed(0)
        network = DeepSets(train.num_features)
        optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
        for _ in range(epochs):
            for index in np.array_split(rng.permutation(len(train)), batches):
                bags = (
                    with_training_noise(train[index], training_levels(noise, index.shape, rng), rng)
                    if noise
                    else train[index]
                )
                optimizer.zero_grad()
                nn.functional.smooth_l1_loss(network(bags), targets[index], beta=0.2).backward()
                optimizer.step()
            schedule.step()
            with torch.no_grad():
                fits.append(
                    (
                        np.prod([(network(bags) - wanted).square().mean().item() for bags in checks]),
                        copy.deepcopy(network),
                    )
                )
    best = min(fits, key=lambda pair: pair[0])[1].requires_grad_(False)
    return lambda bags: best(bags).numpy() * y.std() + y.mean()


PEERS = {
    "boosting on quantiles": boosting,
    "Deep Sets": partial(deep_sets, 0),
    "Deep Sets with noise": partial(deep_sets, NOISE),
}
OURS = {name: (name, {}) for name in MODELS} | {
    "robust, noise=0": ("robust", {"noise": 0}),
    "robust, use_size": ("robust", {"use_size": True}),
}


def regression(split: Split, name: str) -> dict:
    encoder, found = Encoder(split.train.dataset.schema.mask(split.train.dataset.schema.absolute, "")), {}
    encoder.fit(split.train.sample_points())
    start = time.perf_counter()
    if name in PEERS:
        predict = PEERS[name](
            *(item for part in (split.train, split.validation) for item in (encoder(part.gather()), part.targets[:, 0]))
        )
        found["seconds"] = (time.perf_counter() - start) / 2  # for one of the two settings
    else:
        options = TrainerOptions.of(accelerator="cpu", enable_progress_bar=False)
        model = fit(model_settings(OURS[name][0], **OURS[name][1]), Job(split, options, 0)).model
        found["seconds"] = time.perf_counter() - start
        metrics = assess(model, split.test, NoiseOptions.of(levels=[1], repeats=4), 0).metrics
        found |= {
            "clean": metrics["test"],
            "level 1": metrics["noise"][0],
            **{key: metrics[key] for key in ("by_target", "by_size")},
        }

        def predict(bags: Bags) -> np.ndarray:
            return model.decode(model.run([bags])).values[:, 0]

    test, generator = (
        encoder(split.test.gather()),
        torch.Generator().manual_seed(0),
    )  # the same noisy bags for every model
    for family, level in NOISES:
        copies = [
            test.points + bag_noise(test, torch.tensor(float(level)), family, generator)
            for _ in range(3 if level else 1)
        ]
        found[f"{family} {level}"] = float(
            np.mean([np.sqrt(np.mean((predict(test.with_points(p)) - split.test.targets[:, 0]) ** 2)) for p in copies])
        )
    return found


def classification(path: Path, name: str, seed: int) -> dict:
    data = load_dataset("table", path=str(path), header=False, bag="1", target="0", task="classification")
    y, aucs = data.targets[:, 0], []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y):
        if name == "robust":
            model, bags = BagClassifier(accelerator="cpu", random_state=seed), data.bags
        else:
            model, bags = RandomForestClassifier(500, random_state=seed), quantiles(data.bags)
        aucs.append(roc_auc_score(y[test], model.fit(bags[train], y[train]).predict_proba(bags[test])[:, 1]))
    return {"auc": float(np.mean(aucs))}


def regression_split(data: Path, task: str, seed: int) -> Split:
    if task.startswith("log_"):
        return load_split("gama", target=task, split_seed=seed)
    split = simulated_split(data, task.removesuffix("_30"), seed)
    if task in SIMULATED:
        return split
    # A cluster's richness follows its mass. Cutting every bag to 30 galaxies shows what is left without that clue.
    dataset = replace(split.train.dataset, bags=Bags.from_list([bag[:30] for bag in split.train.dataset.bags]))
    return Split(**{name: replace(part, dataset=dataset) for name, part in vars(split).items()})


def job(data: Path, out: Path, task: str, name: str, seed: int) -> dict:
    if not (kept := out / "jobs" / f"{task} {name} {seed}.json").exists():
        if task in MIL:
            write_json(kept, classification(data / "mil" / MIL[task], name, seed))
        else:
            split = regression_split(data, task, seed)
            write_json(kept, regression(split, name))
    return json.loads(kept.read_text())


def start_worker() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    BagClassifier(accelerator="cpu", max_epochs=1).fit(
        np.random.default_rng(0).normal(size=(20, 5, 1)), [0, 1] * 10
    )  # warm up


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values):.3f}" if np.mean(values) < 10 else f"{np.mean(values):.0f}"


def report(task: str, runs: dict[str, list[dict]], panel: object) -> None:
    title, keys = (
        f"{task} (simulated)" if not task.startswith("log_") else f"GAMA {task}",
        [f"{f} {level}" for f, level in NOISES],
    )
    print_header(title, *keys, "fit, seconds")
    for name, own in runs.items():
        print_row(
            [name, *(spread([run[key] for run in own]) for key in keys), np.median([run["seconds"] for run in own])]
        )
        if name in ("robust", "phase_net", "ggrr", "boosting on quantiles", "Deep Sets with noise"):
            curve = [np.mean([run[key] for run in own]) for key in keys[:4]]
            panel.semilogy(
                range(4), curve, marker="o", markersize=3, label=name, linewidth=2.5 if name == "robust" else 1
            )
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set_major_formatter("{x:g}")
    panel.minorticks_off()
    panel.set_xticks(range(4), ["0", "1", "3", "10"])
    label(panel, title, "Gaussian noise level", "test RMSE")
    print_header(f"{title}: 90% intervals", "cover, clean", "cover, level 1", "width, clean", "width, level 1")
    for name, own in runs.items():
        if name in OURS:
            print_row(
                [
                    name,
                    *(
                        np.mean([run[part][key] for run in own])
                        for key in ("coverage", "width")
                        for part in ("clean", "level 1")
                    ),
                ]
            )
    own = runs["robust" if not task.startswith("log_") else "robust, noise=0"]
    print_header(f"{title}: robust's bias and coverage", "lowest quartile", "second", "third", "highest")
    for part in ("by_target", "by_size"):
        rows = zip(*(run[part] for run in own), strict=False)
        print_row(
            [
                part,
                *(
                    f"{np.mean([r['bias'] for r in row]):+.3f}, {np.mean([r['coverage'] for r in row]):.0%}"
                    for row in rows
                ),
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--only", default=",".join([*REGRESSIONS, *MIL]))
    parser.add_argument("--out", type=Path, default=Path("outputs/robust"))
    arguments = parser.parse_args()
    tasks, results = arguments.only.split(","), defaultdict(lambda: defaultdict(list))
    names = {task: ["robust", "forest on quantiles"] if task in MIL else [*OURS, *PEERS] for task in tasks}
    names = {
        task: [name for name in own if name != ("robust, noise=0" if not task.startswith("log_") else "")]
        for task, own in names.items()
    }
    jobs = [
        (task, name, seed)
        for task in tasks
        for seed in range(2 if task in MIL else arguments.splits)
        for name in names[task]
    ]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), initializer=start_worker) as pool:
        for (task, name, _), found in zip(
            jobs, pool.map(partial(job, arguments.data, arguments.out), *zip(*jobs, strict=True)), strict=True
        ):
            results[task][name].append(found)
    if regressions := [task for task in tasks if task not in MIL]:
        figure, axes = new_figure(len(regressions), (3.4, 3.4))
        for task, panel in zip(regressions, axes, strict=True):
            report(task, results[task], panel)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
        figure.savefig(arguments.out / "robust.png", dpi=100)
    print_header("AUC, 2 × 5 folds", "robust", "forest on quantiles")
    for task in set(tasks) & set(MIL):
        print_row([task, *(spread([run["auc"] for run in own]) for own in results[task].values())])


if __name__ == "__main__":
    main()
