"""Recording a run's settings, and going on with them."""

from pathlib import Path
from typing import Any

import yaml

from phasenet.errors import InputError
from phasenet.models.storage import read_plain
from phasenet.options import checked
from phasenet.system.files import atomic
from phasenet.training.job import CHECKPOINT

__all__ = ["resumed_config", "save_config"]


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
    if (last := folder / CHECKPOINT).exists():
        if "model.labels.centre" not in (checkpoint := read_plain(last))["state_dict"]:
            raise InputError(f"resume: phasenet 0.1 began the run in {folder}. Finish it with that, or start a new run")
        done, most = checkpoint["epoch"] + 1, checked("trainer.max_epochs", config["trainer"]["max_epochs"], int)
        if done > most:
            raise InputError(f"trainer.max_epochs is {most}, but this run has done {done} epochs")
    return config
