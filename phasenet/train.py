"""``python -m phasenet.train``: fit a model, score it on the test bags, and write the run's folder."""

import logging
import math
import shlex
import textwrap
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from phasenet import command, run_folder
from phasenet.datasets import Dataset, load_split
from phasenet.errors import InputError, PhasenetError
from phasenet.models import model_settings, save
from phasenet.options import Seed, checked
from phasenet.run_folder import FAILURE
from phasenet.training.crossval import cross_validate
from phasenet.training.fit import fit
from phasenet.training.metrics import error_name, scores
from phasenet.training.noise_sweep import NoiseOptions
from phasenet.training.options import TrainerOptions
from phasenet.training.scoring import assess

__all__ = ["main", "train"]

log = logging.getLogger("phasenet.train")


def _describe_columns(dataset: Dataset, options: dict[str, Any]) -> None:
    """Show what was taken for granted about a user's table, since a second label would pass for a feature."""
    if options.get("features", []) is None:
        steady = dataset.everything().sample_bags().steady_features().tolist()
        names = [
            name + " (constant in each bag)" * flag for name, flag in zip(dataset.schema.features, steady, strict=True)
        ]
        log.info(
            "Features: %s. Choose others with dataset.features",
            textwrap.shorten(", ".join(names), 600, placeholder=" …"),
        )
    if options.get("task", "") is None and not dataset.schema.classes and len(np.unique(dataset.targets)) == 2:
        log.info("The target has only two values. For classes and probabilities, set dataset.task=classification")


def train(config: dict[str, Any], folder: Path, resume: bool = False) -> float:
    """Carry out one run, given the content of ``configs/train.yaml``, and return its validation error."""
    settings, options = model_settings(**config["model"]), TrainerOptions.parse(config["trainer"])
    noise, seed = NoiseOptions.parse(config["noise"]), checked("seed", config["seed"], Seed)
    folds = checked("folds", config["folds"], Annotated[int, lambda count: count >= 2, "at least 2"] | None)
    split = load_split(**config["dataset"])
    dataset, error = split.train.dataset, error_name(split.train.dataset.schema)
    noise.mask(dataset.schema)  # a wrong name should stop the run before training, not after it
    fingerprint = dataset.fingerprint(points=True)
    if config.pop("fingerprint", fingerprint) != fingerprint:
        raise InputError(
            f"resume: the data has changed since the run in {folder} began. Restore it, or start a new run"
        )
    counts = {name: len(part) for name, part in vars(split).items() if part}
    leader = not options.launched_rank  # of several processes that all run this command, the first one writes
    if leader:
        if not resume:
            run_folder.claim(folder, "train")
        run_folder.save_config(folder, config | {"fingerprint": fingerprint})
        log.info("Training %s on %s in %s", settings.name, dataset.title, folder)
        log.info("Bags: %s", ", ".join(f"{count} {name}" for name, count in counts.items()))
        _describe_columns(dataset, config["dataset"])
    fitted = fit(settings, split, options, seed, folder, resume)
    if leader:
        fitted.model.origin = {"dataset": config["dataset"], "simulated": dataset.simulated, "seed": seed}
        fitted.model.origin |= {"fingerprint": dataset.fingerprint(), "test": torch.from_numpy(split.test.index)}
        save(fitted.model, folder / "model.pt")
    if folds is None:
        validation = scores(fitted.validation_predictions, split.validation.targets, dataset.schema)
    else:
        log.info("Cross-validating on %d folds", folds)
        validation = cross_validate(settings, split, folds, options, seed, config["dataset"]["split_seed"])
    if leader:
        from phasenet.reports.board import log_results
        from phasenet.reports.results import write_results
        from phasenet.reports.summary import summary

        result = assess(fitted.model, split.test, noise, seed)
        result.metrics.update(validation=validation, chosen=fitted.chosen, bags=counts, device=fitted.model.device.type)
        log_results(folder, result, config, write_results(folder, result, config))
        print(summary(result), f"Results are in {folder}", sep="\n")
    return validation[error]


def main(settings: DictConfig) -> float:
    """Run Hydra's job. Sweepers minimise what this returns."""
    with command.reporting_errors("dataset."):
        config, job = command.plain(settings, "train"), HydraConfig.get()
        for name in ("path", "labels"):  # so that resume and evaluate find the files from anywhere
            if config["dataset"].get(name) is not None:
                config["dataset"][name] = str(Path(str(config["dataset"][name])).expanduser().absolute())
        if "noise" in config["model"] and "model.noise" not in command.given():
            config["model"]["noise"] = config["dataset"].get("training_noise", config["model"]["noise"])
        folder = Path(job.runtime.output_dir)
        if (resume := config.pop("resume")) is not None:
            folder = Path(str(resume)).expanduser().absolute()
            config = run_folder.resumed_config(folder, config, command.given())
        try:
            return train(config, folder, resume is not None)
        except KeyboardInterrupt as interrupt:
            if (folder / "checkpoints/last.ckpt").exists():
                interrupt.add_note(f"To go on: python -m phasenet.train {shlex.quote(f'resume={folder}')}")
            raise
        except PhasenetError as error:
            if job.mode != RunMode.MULTIRUN:
                raise
            log.error("error: %s", error)
            (folder / FAILURE).write_text(str(error), encoding="utf-8")
            return math.inf


if __name__ == "__main__":
    command.run("train", main)
