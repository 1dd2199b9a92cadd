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

__all__ = ["FAILURE", "claim", "resumed_config", "save_config"]

FAILURE = "error.txt"  # what a run of a sweep leaves if it stops, so that the other runs can go on
OWNER = ".phasenet"  # names the command whose results a folder holds
_SCORES = ["metrics.json", "predictions.csv", "report.html"]
OUTPUTS = {
    "train": [*_SCORES, "config.yaml", "model.pt", "checkpoints", FAILURE, "hparams.yaml", "events.out.tfevents.*"],
    "evaluate": _SCORES,
    "compare": ["comparison.json", "report.html"],
}

log = logging.getLogger(__name__)


def claim(folder: Path, command: str) -> None:
    """Move a command's earlier results into a subfolder. Files of those names that it did not write are refused."""
    found, owner = [path for pattern in OUTPUTS[command] for path in folder.glob(pattern)], folder / OWNER
    previous = owner.read_text(encoding="utf-8") if owner.exists() else None
    if previous != command and (names := [path.name for path in found if path.name != FAILURE]):
        raise InputError(f"{folder} holds {', '.join(names)}, which may not be {command}'s own: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    owner.write_text(command, encoding="utf-8")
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
        inside = "".join(f". Try {path.parent}" for path in sorted(folder.glob("*/config.yaml"))[:1])
        raise InputError(f"resume: {folder} is not a run's folder, since it has no config.yaml{inside}")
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
