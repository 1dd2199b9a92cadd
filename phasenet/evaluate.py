"""``python -m phasenet.evaluate``: score a saved model on any data set, under any noise."""

import logging
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from phasenet import command, run_folder
from phasenet.datasets import Subset, load_dataset
from phasenet.devices import choose_device
from phasenet.errors import InputError
from phasenet.models import BagModel, load
from phasenet.options import Seed, checked
from phasenet.reports.results import write_results
from phasenet.reports.summary import summary
from phasenet.training.noise_sweep import NoiseOptions
from phasenet.training.scoring import assess

__all__ = ["evaluate", "main"]

log = logging.getLogger("phasenet.evaluate")


def _bags_to_score(model: BagModel, options: dict[str, Any], named: bool) -> Subset:
    """Return the model's test bags if this is the data that it was trained on, and otherwise all the bags."""
    dataset = load_dataset(**options).matching(model.schema)
    if dataset.fingerprint() == model.origin.get("fingerprint"):
        log.info("These are the bags of the training run, so only its test bags are scored.")
        return Subset(dataset, model.origin["test"].numpy())
    if not named:
        raise InputError(
            "the data has changed since training, so its test bags are no longer known. "
            f"To score all its bags, pass dataset={options['name']} and its options"
        )
    log.info("All %d bags are scored. Any that the model was trained on will flatter it.", len(dataset.bags))
    return dataset.everything()


def evaluate(config: dict[str, Any], folder: Path, given: set[str]) -> float:
    """Return a model's error, given the content of ``configs/evaluate.yaml`` and the names that the user set."""
    checkpoint = command.path(config, "checkpoint")
    model, noise = load(checkpoint, choose_device(config["accelerator"])), NoiseOptions.parse(config["noise"])
    seed = checked("seed", model.origin.get("seed", 0) if config["seed"] is None else config["seed"], Seed)
    options, trained_on = config.get("dataset") or {}, model.origin.get("dataset", {})
    if named := "name" in options:  # what the user leaves unsaid about the columns is as in training
        schema = model.schema
        columns: dict[str, Any] = {"bag": model.bag_column, "features": schema.features, "target": schema.targets}
        columns |= {"absolute": [], "missing": trained_on.get("missing", [])}
        columns |= {"task": "classification" if schema.classes else "regression"}
        if options["name"] == "gama" or options.get("path"):
            options |= {
                name: value for name, value in columns.items() if name in options and f"dataset.{name}" not in given
            }
    elif not trained_on:
        raise InputError(f"{checkpoint} does not record a data set: name one with dataset=")
    else:
        options, named = {**trained_on, **options}, bool(options)

    result = assess(model, _bags_to_score(model, options, named), noise, seed)
    run_folder.claim(folder, "evaluate")
    write_results(folder, result, {**config, "dataset": options, "model": model.settings.plain()})
    print(summary(result), f"Results are in {folder}", sep="\n")
    return result.metrics["test"][result.metrics["error"]]


def main(settings: DictConfig) -> float:
    """Run Hydra's job."""
    with command.reporting_errors("dataset."):
        return evaluate(
            command.plain(settings, "evaluate"), Path(HydraConfig.get().runtime.output_dir), command.given()
        )


if __name__ == "__main__":
    command.run("evaluate", main)
