"""What the commands share: Hydra, logging, and errors without a traceback."""

import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from phasenet.errors import InputError, PhasenetError
from phasenet.files import CONFIGS
from phasenet.options import checked
from phasenet.quoting import quoted
from phasenet.usage import help_text, top_options, unknown_option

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
    for option in values.keys() - top_options(name):
        raise InputError(unknown_option(name, option))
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
def reporting_errors(section: str = "") -> Iterator[None]:
    """Show the package's log, and end the process with a one-paragraph message if the user has something to mend.

    ``section`` is what this command's users write before the options of ``configs/reading.yaml``.
    """
    logger, handler = logging.getLogger("phasenet"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except (PhasenetError, OSError) as error:
        if not any(own.startswith("hydra.run.dir") for own in HydraConfig.get().overrides.hydra):
            with suppress(OSError):  # Hydra made the run's folder, which may still be empty
                os.removedirs(HydraConfig.get().run.dir)
        sys.exit(f"error: {error}".replace("the option ", f"the option {section}"))
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", *getattr(interrupt, "__notes__", []), file=sys.stderr)
        sys.exit(130)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def run(name: str, task: Callable[[DictConfig], Any]) -> None:
    """Call a task with ``configs/<name>.yaml`` and the command line's changes to it."""
    arguments = [quoted(argument) for argument in sys.argv[1:]]
    names = [argument.partition("=")[0] for argument in arguments]
    if "dataset.path" in names and not {"dataset", "experiment"} & set(names):  # a file with no data set is a table
        arguments.insert(names.index("dataset.path"), "dataset=table")
    if {"-h", "--help"} & set(names):
        print(help_text(name, arguments))
        return
    gc.set_threshold(10_000, 10, 1000)  # each full collection would walk all the objects that the libraries import
    sys.argv[1:], os.environ["HYDRA_FULL_ERROR"] = arguments, "1"  # Hydra raises its errors instead of printing them
    try:
        hydra.main(str(CONFIGS), name, version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException, OSError) as error:
        unknown = re.match(r"Could not override '(.*?)'", str(error))
        message = unknown_option(name, unknown[1]) if unknown else str(error).partition("Config search path")[0]
        sys.exit(f"error: {message.strip()}")
