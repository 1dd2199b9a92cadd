"""A command's help, and advice on an option that it does not have. Both are read from ``configs/``."""

import difflib
import re
from collections.abc import Iterator

from phasenet.options import defaults
from phasenet.system.files import CONFIGS

__all__ = ["help_text", "options_of", "top_options", "unknown_option"]

_FOR_HYDRA = re.compile(r"^(defaults|hydra|name):.*\n(  .*\n)*|^# @package.*\n", re.MULTILINE)


def _groups(command: str) -> dict[str, str | None]:
    """Return a command's groups, each with its default choice."""
    entries = defaults(command)["defaults"]
    return {group: choice for entry in entries if isinstance(entry, dict) for group, choice in entry.items()}


def _choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))


def _files(config: str) -> Iterator[str]:
    """Yield a config file, and then those whose options it takes in."""
    yield config
    for entry in defaults(config).get("defaults", []):
        if isinstance(entry, str) and entry not in ("_self_", "command"):
            yield entry[1:].partition("@")[0] if entry[0] == "/" else "".join(config.rpartition("/")[:2]) + entry


def _names(config: str) -> list[str]:
    return [name for file in _files(config) for name in defaults(file) if name not in ("defaults", "hydra")]


def top_options(command: str) -> list[str]:
    """Return a command's own options and its groups, without reading the groups' files."""
    return [*_names(command), *_groups(command)]


def options_of(command: str) -> dict[str, list[str]]:
    """Return every option of a command, with the choices that have it if it is in a group."""
    found: dict[str, list[str]] = {name: [] for name in top_options(command)}
    for group in _groups(command).keys() - {"experiment"}:
        for choice in _choices(group):
            for name in dict.fromkeys(_names(f"{group}/{choice}")):
                found.setdefault(f"{group}.{name}", []).append(choice)
    return found


def unknown_option(command: str, name: str) -> str:
    """Say why an option cannot be set, and what may have been meant."""
    known = options_of(command)
    if choices := known.get(name):
        return f"{name} can be set only with {name.partition('.')[0]}={' or '.join(choices)}"
    last = name.rpartition(".")[2]
    alike = [option for option in known if last == option.rpartition(".")[2]]
    alike = (
        alike
        or [option for option in known if option.endswith(f"_{last}")]
        or difflib.get_close_matches(name, known, 2, 0.7)
    )
    guess = f"did you mean {' or '.join(alike)}?" if alike else f"{command} takes {', '.join(top_options(command))}."
    return f"unknown option {name}: {guess} Add --help to see what each option does"


def _described(config: str, prefix: str = "") -> str:
    """Return a config's options with their comments, as a command line names them."""
    lines, seen = [], set()
    for file in _files(config):
        for line in _FOR_HYDRA.sub("", (CONFIGS / f"{file}.yaml").read_text(encoding="utf-8")).splitlines():
            option = re.match(r"(\w+): (.*?)( # .*)?$", line)
            if option is None:
                lines += [line] if line else []
            elif option[1] not in seen:
                seen.add(option[1])
                setting = f"{prefix}{option[1]}={option[2].replace(', ', ',')}"
                lines.append(f"{setting:34}{option[3] or ''}".rstrip())
    return "\n".join(f"  {line}" for line in lines)


def help_text(command: str, arguments: list[str]) -> str:
    """Describe a command's options and their defaults, for the choices that the arguments make."""
    chosen = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    parts = [f"python -m phasenet.{command} [option=value] …", _described(command)]
    for group, default in _groups(command).items():
        choice = chosen[group] if chosen.get(group) in _choices(group) else default
        parts.append(f"{group}={choice or 'null'}, or one of {', '.join(c for c in _choices(group) if c != choice)}")
        if choice and group != "experiment":
            parts[-1] += "\n" + _described(f"{group}/{choice}", f"{group}.")
    if _groups(command):
        parts.append(
            "Add a choice, such as dataset=table, to see its options. -m runs each of several, as in seed=0,1."
        )
    return "\n\n".join(parts)
