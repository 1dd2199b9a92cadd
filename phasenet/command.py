"""What the commands share: Hydra, logging, and errors without a traceback."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from phasenet.errors import InputError, PhasenetError
from phasenet.files import CONFIGS
from phasenet.options import checked, defaults

__all__ = ["given", "path", "plain", "reporting_errors", "run"]

# Arrow's own allocator reserves a gigabyte at once, which counts against a cluster's limit on a job's memory.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
# Hydra makes the run's folder before the job starts. A resumed run has one already.
OmegaConf.register_new_resolver("run_folder", lambda resume, new: new if resume is None else ".", replace=True)


def plain(config: DictConfig, name: str) -> dict[str, Any]:
    """Return a command's settings as plain values, having refused any that it does not know."""
    try:
        values: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from None
    known = {*defaults(name), *defaults("reading"), "dataset", "model", "noise", "trainer"}
    for option in values.keys() - known:
        raise InputError(f"unknown option {option}: add --help to see the options")
    return values


def given() -> set[str]:
    """Return the names of the options that the command line sets."""
    return {override.partition("=")[0].lstrip("+~") for override in HydraConfig.get().overrides.task}


def path(config: dict[str, Any], name: str) -> Path:
    """Return an option that has to name a file."""
    if config[name] is None:
        raise InputError(f"{name} is not set: pass {name}=FILE")
    return Path(checked(name, config[name], str)).expanduser()


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Show the package's log, and end the process with a one-paragraph message if the user has something to mend."""
    logger, handler = logging.getLogger("phasenet"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except (PhasenetError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def run(name: str, task: Callable[[DictConfig], Any]) -> None:
    """Call a task with ``configs/<name>.yaml`` and the command line's changes to it."""
    names = {argument.partition("=")[0] for argument in sys.argv[1:]}
    if "dataset.path" in names and not names & {"dataset", "experiment"}:  # a file with no data set named is a table
        sys.argv.insert(
            next(i for i, argument in enumerate(sys.argv) if argument.startswith("dataset.path=")), "dataset=table"
        )
    hydra.main(str(CONFIGS), name, version_base="1.3")(task)()
