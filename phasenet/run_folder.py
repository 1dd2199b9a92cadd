"""Starting a run in a folder, or going on with the one that is there."""

import itertools
import logging
from pathlib import Path
from typing import Any

import yaml

from phasenet.errors import InputError
from phasenet.files import atomic
from phasenet.models.storage import read_plain
from phasenet.options import checked

__all__ = ["RESULTS", "resumed_config", "save_config", "set_aside"]

RESULTS = ["metrics.json", "predictions.csv", "report.html"]
RUN = [*RESULTS, "config.yaml", "model.pt", "checkpoints", "error.txt", "hparams.yaml", "events.out.tfevents.*"]

log = logging.getLogger(__name__)


def set_aside(folder: Path, outputs: list[str] = RUN) -> None:
    """Move whatever a command would overwrite into a subfolder."""
    found = [path for pattern in outputs for path in folder.glob(pattern)]
    if found:
        earlier = next(path for number in itertools.count(1) if not (path := folder / f"earlier-{number}").exists())
        earlier.mkdir()
        for path in found:
            path.rename(earlier / path.name)
        log.info("Moved the earlier results in %s to %s", folder, earlier)


def save_config(folder: Path, config: dict[str, Any]) -> None:
    """Record a run's settings."""
    with atomic(folder / "config.yaml") as temporary:
        temporary.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")


def resumed_config(folder: Path, given: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """Return a run's recorded settings, with the command line's changes to those that leave its model the same."""
    if not (folder / "config.yaml").is_file():
        raise InputError(f"resume: {folder} is not a run's folder, since it has no config.yaml")
    config = yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))
    for name in names:
        section, _, option = name.partition(".")
        if section not in config:
            continue
        was, new = (values[section].get(option) if option else values[section] for values in (config, given))
        if section in ("trainer", "noise"):
            config[section] = {**config[section], option: new} if option else new
        elif was != new:
            raise InputError(f"resume: {name} differs from the run in {folder}. Leave it out, or start a new run")
    if (last := folder / "checkpoints/last.ckpt").exists():
        done, most = read_plain(last)["epoch"] + 1, checked("trainer.max_epochs", config["trainer"]["max_epochs"], int)
        if done > most:
            raise InputError(f"trainer.max_epochs is {most}, but this run has done {done} epochs")
    return config
