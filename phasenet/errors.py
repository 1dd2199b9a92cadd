"""Errors that a user can act on. The commands print these without a traceback.

Code that has to tell one error from another reads its class and attributes, never its text.
"""

import importlib
from typing import Any

__all__ = [
    "ChanceWarning",
    "ColumnError",
    "DivergenceError",
    "FolderInUse",
    "InputError",
    "MissingColumn",
    "NotANumber",
    "OutOfRangeWarning",
    "PhasenetError",
    "needed",
    "unseen_category",
]


class PhasenetError(Exception):
    """Base of the errors whose message names a cause and a remedy."""


class InputError(PhasenetError, ValueError):
    """Data, a file or a setting cannot be used as given."""


class ColumnError(InputError):
    """Something is wrong with the column that was asked for as ``column``."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class MissingColumn(ColumnError):
    """A table lacks a column."""


class NotANumber(ColumnError):
    """A numeric column holds text."""


class FolderInUse(InputError):
    """Another run is writing to a folder."""


class DivergenceError(PhasenetError, RuntimeError):
    """Training blew up."""


class OutOfRangeWarning(UserWarning):
    """New bags are unlike those that a model was trained on."""


class ChanceWarning(UserWarning):
    """A model that is asked to explain has not been shown to know anything."""

    def __str__(self) -> str:
        return "This model did no better than chance on held-out bags, so its influences explain nothing."


def needed(module: str, extra: str) -> Any:
    """Import a module that comes with one of the package's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module.partition('.')[0]} ({error}): run pip install 'phasenet-bags[{extra}]' "
            f"or, in a clone, pip install -e '.[{extra}]'"
        ) from None


def unseen_category(where: str, name: str, known: list[str]) -> InputError:
    """Return the error for a category that a model does not have."""
    return InputError(
        f"{where} is {name[:80]!r}, a category that the model was not trained on. It knows "
        f"{', '.join(map(repr, known[:20]))}{', …' * (len(known) > 20)}: mend it, drop those rows, or train with it"
    )
