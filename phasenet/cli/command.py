"""What the commands share: Hydra, logging, and errors without a traceback."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from phasenet.cli.quoting import quoted
from phasenet.cli.usage import help_text, options_of, top_options, unknown_option
from phasenet.errors import InputError, PhasenetError
from phasenet.options import checked
from phasenet.system.files import CONFIGS
from phasenet.system.platforms import spare_address_space

__all__ = ["arguments_for", "folder", "given", "job", "path", "plain", "run"]

spare_address_space()
# Hydra makes the run's folder before the job starts. A resumed run has one already.
OmegaConf.register_new_resolver("run_folder", lambda resume, new: new if resume is None else ".", replace=True)


def plain(config: DictConfig, name: str) -> dict[str, Any]:
    """Return a command's settings as plain values, having refused any that it does not know."""
    values: Any = OmegaConf.to_container(config, resolve=True)
    for option in values.keys() - top_options(name):
        raise InputError(unknown_option(name, option))
    return values


def given() -> set[str]:
    """Return the names of the options that the command line sets."""
    return {override.partition("=")[0].lstrip("+~") for override in HydraConfig.get().overrides.task}


def folder() -> Path:
    """Return the folder that Hydra has made for this job."""
    return Path(HydraConfig.get().runtime.output_dir)


def path(config: dict[str, Any], name: str) -> Path:
    """Return an option that has to name a file."""
    if config[name] is None:
        raise InputError(f"{name} is not set: pass {name}=FILE")
    return Path(checked(name, config[name], str)).expanduser()


def job(body: Callable[[dict[str, Any]], Any]) -> Callable[[DictConfig], Any]:
    """Make a function of a command's plain settings into Hydra's task, which a launcher may run in another process.

    It shows the package's log, and ends with a one-paragraph message if the user has something to mend.
    """

    @wraps(body)
    def task(settings: DictConfig) -> Any:
        logger, handler = logging.getLogger("phasenet"), logging.StreamHandler()
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            return body(plain(settings, body.__module__.rpartition(".")[2]))
        except (PhasenetError, OmegaConfBaseException, OSError, MemoryError) as error:
            if not any(own.startswith("hydra.run.dir") for own in HydraConfig.get().overrides.hydra):
                with suppress(OSError):  # Hydra made the run's folder, which may still be empty
                    os.removedirs(HydraConfig.get().run.dir)
            sys.exit(f"error: {'out of memory. ' * isinstance(error, MemoryError)}{error}")
        finally:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)
            logger.propagate = True

    return task


def arguments_for(name: str) -> list[str] | None:
    """Return the command line as Hydra needs it, or print the help if that is what it asks for."""
    arguments = [quoted(argument) for argument in sys.argv[1:]]
    names = [argument.partition("=")[0] for argument in arguments]
    if "dataset.path" in names and not {"dataset", "experiment"} & set(names):  # a file with no data set is a table
        arguments.insert(names.index("dataset.path"), "dataset=table")
    if {"-h", "--help"} & set(names):
        print(help_text(name, arguments))
        return None
    return arguments


def _explained(error: Exception, name: str, arguments: list[str]) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        return f"there is no {error.missing_cfg_file}: the choices are {', '.join(error.options)}"
    cause, known = error.__cause__, options_of(name)
    refused = f"{cause.full_key}." if isinstance(cause, ConfigAttributeError | ConfigKeyError) else " "
    for option in (argument.partition("=")[0] for argument in arguments if isinstance(error, HydraException)):
        own = option[:1].isalpha() and not option.startswith("hydra")
        if own and (option not in known or f"{option}.".startswith(refused)):
            return unknown_option(name, option)
    return str(error).strip()


def run(name: str, task: Callable[[DictConfig], Any], arguments: list[str]) -> None:
    """Call a task with ``configs/<name>.yaml`` and the arguments' changes to it."""
    sys.argv[1:], os.environ["HYDRA_FULL_ERROR"] = arguments, "1"  # Hydra raises its errors instead of printing them
    try:
        hydra.main(str(CONFIGS), name, version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException, OSError) as error:
        sys.exit(f"error: {_explained(error, name, arguments)}")
