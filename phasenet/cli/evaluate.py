"""The command ``evaluate``."""

import logging
from typing import Any

import numpy as np

from phasenet.cli import command
from phasenet.datasets import Subset, load_dataset
from phasenet.errors import InputError, MissingColumn
from phasenet.evaluation.assessment import assess
from phasenet.evaluation.noise_sweep import NoiseOptions
from phasenet.models import BagModel, load
from phasenet.options import Seed, checked
from phasenet.reports.results import write_results
from phasenet.reports.summary import summary
from phasenet.schema import Schema
from phasenet.system.devices import choose_device
from phasenet.system.folders import claim
from phasenet.tables.reader import read

__all__ = ["main"]

log = logging.getLogger("phasenet.evaluate")


def _with_roles(options: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Return a data set's options, with what the user leaves unsaid about its columns as it was in training."""
    if options["name"] != "gama" and not options.get("path"):
        return options
    roles = {"bag": schema.bag, "features": schema.features, "target": schema.targets, "missing": schema.missing}
    roles |= {"absolute": [], "task": "classification" if schema.classes else "regression"}
    given = command.given()
    return options | {name: role for name, role in roles.items() if name in options and f"dataset.{name}" not in given}


def _bags_to_score(model: BagModel, options: dict[str, Any], named: bool) -> Subset:
    """Return the model's test bags if this is the data that it was trained on, and otherwise all the bags."""
    try:
        dataset = read(load_dataset(**options), model.schema)
    except MissingColumn as error:
        role = "bag" if error.column == model.schema.bag else "target" if error.column in model.schema.targets else None
        raise InputError(f"{error}. Name the {role} column with dataset.{role}=COLUMN") if role else error from None
    if dataset.fingerprint() == model.origin.fingerprint:
        if not model.origin.test:
            raise InputError(
                "the model was trained on all of these bags, so none can test it: name others with dataset="
            )
        log.info("These are the bags of the training run, so only its test bags are scored.")
        return Subset(dataset, np.array(model.origin.test))
    if not named:
        raise InputError(
            "the data has changed since training, so its test bags are no longer known. "
            f"To score all its bags, pass dataset={options['name']} and its options"
        )
    log.info("All %d bags are scored. Any that the model was trained on will flatter it.", len(dataset.bags))
    return dataset.everything()


@command.job
def main(config: dict[str, Any]) -> float:
    """Return a model's error, given the content of ``configs/evaluate.yaml``."""
    checkpoint, folder = command.path(config, "checkpoint"), command.folder()
    model, noise = load(checkpoint, choose_device(config["accelerator"])), NoiseOptions.parse(config["noise"])
    seed = checked("seed", model.origin.seed if config["seed"] is None else config["seed"], Seed)
    given = config.get("dataset") or {}
    if "name" not in given and not model.origin.dataset:
        raise InputError(f"{checkpoint} does not record a data set: name one with dataset=")
    options = _with_roles(given, model.schema) if "name" in given else model.origin.dataset | given
    test = _bags_to_score(model, options, bool(given))
    with claim(folder, "evaluate"):
        result = assess(model, test, noise, seed)
        write_results(folder, result, {**config, "dataset": options, "model": model.settings.plain()})
    print(summary(result), f"Results are in {folder}", sep="\n")
    return result.metrics["test"][result.metrics["error"]]
