"""The command ``evaluate``."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from phasenet.cli import command
from phasenet.datasets import Dataset, Subset, load_dataset
from phasenet.datasets.splits import SplitOptions, split_dataset
from phasenet.errors import InputError, MissingColumn
from phasenet.evaluation.assessment import Trial, assess
from phasenet.evaluation.noise_sweep import NoiseOptions
from phasenet.models import BagModel, load
from phasenet.options import Seed, checked
from phasenet.reports.results import write_results
from phasenet.reports.summary import summary
from phasenet.schema import Schema
from phasenet.system.devices import choose_device
from phasenet.system.folders import claim
from phasenet.tables.reader import read
from phasenet.training.crossval import cross_validate
from phasenet.training.job import Job
from phasenet.training.placement import TrainerOptions

__all__ = ["main"]

log = logging.getLogger("phasenet.evaluate")


def _with_roles(options: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Return a data set's options, with what the user leaves unsaid about its columns as it was in training."""
    if options["name"] != "gama" and not options.get("path"):
        return options
    roles = {"bag": schema.bag, "target": schema.targets, "missing": schema.missing}
    roles |= {name: getattr(schema, name) for name in ("features", "covariates", "categorical")}
    roles |= {"absolute": [], "task": "classification" if schema.classes else "regression"}
    given = command.given()
    return options | {name: role for name, role in roles.items() if name in options and f"dataset.{name}" not in given}


def _read(model: BagModel, options: dict[str, Any]) -> Dataset:
    try:
        return read(load_dataset(**options), model.schema)
    except MissingColumn as error:
        role = "bag" if error.column == model.schema.bag else "target" if error.column in model.schema.targets else None
        raise InputError(f"{error}. Name the {role} column with dataset.{role}=COLUMN") if role else error from None


def _folds(model: BagModel, dataset: Dataset, accelerator: str) -> list[Trial]:
    """Repeat the cross-validation of a run that fitted its model to all the bags."""
    origin = model.origin
    log.info("The model was trained on all these bags, so its settings are cross-validated on them, as in its run.")
    splitting = replace(SplitOptions.take(dict(origin.dataset)), test_fraction=0)
    job = Job(
        split_dataset(dataset, splitting), TrainerOptions.of(accelerator=accelerator, **origin.trainer), origin.seed
    )
    return cross_validate(model.settings, job, origin.folds, splitting.split_seed)


def _to_score(model: BagModel, dataset: Dataset, named: bool, accelerator: str) -> Subset | list[Trial]:
    """Return bags that the model did not train on or, if its run left none, that run's folds."""
    origin = model.origin
    same = dataset.fingerprint() == origin.fingerprint
    if same and origin.test:
        log.info("These are the bags of the training run, so only its test bags are scored.")
        return Subset(dataset, np.array(origin.test))
    if not (same or named):
        raise InputError(
            "the data has changed since training, so the run's scores cannot be repeated. "
            f"To score the bags that are new, pass dataset={dataset.name} and its options"
        )
    seen = origin.has_seen(dataset.bags)
    if same and origin.folds and seen.all() and dataset.schema.group == model.schema.group:
        return _folds(model, dataset, accelerator)
    if seen.all():
        raise InputError("the model was trained on all of these bags, so none can test it: name others with dataset=")
    if origin.trained is None:
        log.warning("This model does not record its training bags. Any that are among these will flatter it.")
    elif seen.any():
        log.info("The model was trained on %d of the %d bags, which are left out.", seen.sum(), len(seen))
    return dataset.everything()[~seen]


@command.job
def main(config: dict[str, Any]) -> float:
    """Return a model's error, given the content of ``configs/evaluate.yaml``."""
    checkpoint, folder = command.path(config, "checkpoint"), command.folder()
    model, noise = load(checkpoint, choose_device(config["accelerator"])), NoiseOptions.parse(config["noise"])
    seed = checked("seed", model.origin.seed if config["seed"] is None else config["seed"], Seed)
    given = config.get("dataset") or {}
    if "name" not in given and not model.origin.dataset:
        raise InputError(f"{checkpoint} does not record a data set: name one with dataset=")
    options = _with_roles(given if "name" in given else model.origin.dataset | given, model.schema)
    scored = _to_score(model, _read(model, options), bool(given), config["accelerator"])
    with claim(folder, "evaluate"):
        result = assess(model, scored, noise, seed)
        write_results(folder, result, {**config, "dataset": options, "model": model.settings.plain()})
    print(summary(result), f"Results are in {folder}", sep="\n")
    return result.metrics["test"][result.metrics["error"]]
