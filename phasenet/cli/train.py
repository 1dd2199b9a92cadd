"""The command ``train``."""

import logging
import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from phasenet.cli import command
from phasenet.cli.resuming import resumed_config, save_config
from phasenet.datasets import load_split
from phasenet.errors import FolderInUse, InputError, PhasenetError
from phasenet.evaluation.assessment import Assessment, assess, pooled
from phasenet.evaluation.noise_sweep import NoiseOptions
from phasenet.evaluation.scores import error_name, scores
from phasenet.models import Origin, model_settings, save
from phasenet.options import Seed, checked
from phasenet.system.folders import FAILURE, claim, hold
from phasenet.system.platforms import shell_word
from phasenet.training.crossval import FOLDS, cross_validate
from phasenet.training.fit import fit
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

__all__ = ["main", "train"]

log = logging.getLogger("phasenet.train")


@contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # the note is shown if a signal was the cause
        error.add_note(f"To go on: python -m phasenet.train {shell_word(f'resume={folder}')}")
        raise


def _report(folder: Path, result: Assessment, config: dict[str, Any]) -> None:
    from phasenet.reports.board import log_results
    from phasenet.reports.results import write_results
    from phasenet.reports.summary import summary

    log_results(folder, result, config, write_results(folder, result, config))
    print(summary(result), f"Results are in {folder}", sep="\n")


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
    config["dataset"] |= {name: dataset.options[name] for name in ("path", "labels") if name in dataset.options}
    counts = {name: len(part) for name, part in vars(split).items() if part}
    outer = 0 if split.test else folds or min(FOLDS, len(np.unique(split.fitting.groups)))
    job, leads = Job(split, options, seed, folder, resume), options.leads
    with nullcontext() if not leads else hold(folder) if resume else claim(folder, "train"):
        if leads:
            save_config(folder, config | {"fingerprint": fingerprint})
            log.info("Training %s on %s in %s", settings.name, dataset.title, folder)
            log.info("Bags: %s", ", ".join(f"{count} {name}" for name, count in counts.items()))
            if dataset.unnamed:
                names = textwrap.shorten(", ".join(dataset.schema.names), 600, placeholder=" …")
                log.info("Features: %s. Choose others with dataset.features", names)
        with _resumable(folder):
            fitted, trials = fit(settings, job), []
            if leads:
                origin = Origin.trained_on(split.fitting, split.test, seed)
                limits = {"max_epochs": options.max_epochs, "patience": options.patience}
                fitted.model.origin = replace(origin, folds=outer, trainer=limits)
                save(fitted.model, folder / "model.pt")
            validation = scores(fitted.validation, fitted.validation_bags.targets)
            if count := folds or outer:
                log.info("Cross-validating on %d folds", count)
                trials = cross_validate(settings, job, count, config["dataset"]["split_seed"])
                bags, prediction, each = pooled(trials)
                validation = scores(prediction, bags.targets) | {"folds": each}
            if leads:
                result = assess(fitted.model, split.test or trials, noise, seed)
                if not result.metrics["better_than_chance"]:
                    fitted.model.origin = replace(fitted.model.origin, chance=True)
                    save(fitted.model, folder / "model.pt")
                result.metrics.update(
                    validation=validation, chosen=fitted.chosen, bags=counts, device=options.device.type
                )
                _report(folder, result, config)
    return validation[error]


@command.job
def main(config: dict[str, Any]) -> float:
    """Run Hydra's job. Sweepers minimise what this returns."""
    if config["model"]["name"] == "robust" and "model.noise" not in command.given():
        config["model"]["noise"] = config["dataset"].get("training_noise", config["model"]["noise"])
    folder = command.folder()
    if (resume := config.pop("resume")) is not None:
        folder = Path(str(resume)).expanduser().absolute()
        config = resumed_config(folder, config, command.given())
    try:
        return train(config, folder, resume is not None)
    except PhasenetError as error:
        if HydraConfig.get().mode != RunMode.MULTIRUN or isinstance(error, FolderInUse):
            raise
        log.error("error: %s", error)
        (folder / FAILURE).write_text(str(error), encoding="utf-8")
        return math.inf
