"""Errors that a user can act on. The commands print these without a traceback."""

__all__ = ["DivergenceError", "InputError", "OutOfRangeWarning", "PhasenetError"]


class PhasenetError(Exception):
    """Base of the errors whose message names a cause and a remedy."""


class InputError(PhasenetError, ValueError):
    """Data, a file or a setting cannot be used as given."""


class DivergenceError(PhasenetError, RuntimeError):
    """Training blew up."""


class OutOfRangeWarning(UserWarning):
    """New bags are far from anything that a model was trained on."""
