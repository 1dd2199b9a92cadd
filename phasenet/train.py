"""``python -m phasenet.train``: fit a model, score it on the test bags, and write the run's folder."""

import logging
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from phasenet import command, run_folder
from phasenet.datasets import load_split
from phasenet.models import model_settings, save
from phasenet.options import Seed, checked
from phasenet.training.fit import fit
from phasenet.training.options import TrainerOptions
from phasenet.training.scoring import NoiseOptions, assess

__all__ = ["main", "train"]

log = logging.getLogger("phasenet.train")


def train(config: dict[str, Any], folder: Path, resume: bool = False) -> float:
    """Carry out one run, given the content of ``configs/train.yaml``, and return its validation RMSE."""
    settings, options = model_settings(**config["model"]), TrainerOptions.parse(config["trainer"])
    noise, seed = NoiseOptions.parse(config["noise"]), checked("seed", config["seed"], Seed)
    split = load_split(**config["dataset"])
    dataset = split.train.dataset
    noise.mask(dataset.schema)  # a wrong name should stop the run before training, not after it
    if not resume:
        run_folder.set_aside(folder)
    run_folder.save_config(folder, config)

    counts = {name: len(part) for name, part in vars(split).items()}
    log.info("Training %s on %s in %s", settings.name, dataset.title, folder)
    log.info("Bags: %s", ", ".join(f"{count} {name}" for name, count in counts.items()))
    fitted = fit(settings, split.train, split.validation, options, seed, folder)
    fitted.model.origin = {"dataset": config["dataset"], "simulated": dataset.simulated, "seed": seed}
    save(fitted.model, folder / "model.pt")

    from phasenet.reports.board import log_results
    from phasenet.reports.results import write_results
    from phasenet.reports.summary import summary

    result = assess(fitted.model, split.test, noise, seed)
    result.metrics.update(
        validation=fitted.validation, chosen=fitted.chosen, bags=counts, device=fitted.model.device.type
    )
    log_results(folder, result, config, write_results(folder, result, config))
    print(summary(result), f"Results are in {folder}", sep="\n")
    return fitted.validation["rmse"]


def main(settings: DictConfig) -> float:
    """Run Hydra's job. Sweepers minimise what this returns."""
    with command.reporting_errors():
        config, job = command.plain(settings, "train"), HydraConfig.get()
        if config["dataset"].get("path") is not None:  # so that resume and evaluate find the file from anywhere
            config["dataset"]["path"] = str(Path(str(config["dataset"]["path"])).expanduser().absolute())
        if (resume := config.pop("resume")) is None:
            return train(config, Path(job.runtime.output_dir))
        folder = Path(str(resume)).absolute()
        return train(run_folder.resumed_config(folder, config, list(job.overrides.task)), folder, resume=True)


if __name__ == "__main__":
    command.run("train", main)
