"""Learning and testing on bags of samples, with invariance to symmetric noise."""

import importlib
from typing import TYPE_CHECKING, Any

from phasenet import errors  # noqa: F401
from phasenet.system import threads  # noqa: F401 (it has to see every fork, also before its first use)

if TYPE_CHECKING:
    from phasenet.models import load
    from phasenet.nn.layers import CumulantLayer, FourierLayer, PhaseLayer
    from phasenet.ops.bags import Bags
    from phasenet.ops.means import ecf, ecgf

__all__ = ["Bags", "CumulantLayer", "FourierLayer", "PhaseLayer", "ecf", "ecgf", "load"]
__version__ = "0.1.0"

# Python runs this file before a command's first line, so importing torch has to wait until the command asks for it.
_HOMES = {
    "Bags": "ops.bags",
    "CumulantLayer": "nn.layers",
    "FourierLayer": "nn.layers",
    "PhaseLayer": "nn.layers",
    "ecf": "ops.means",
    "ecgf": "ops.means",
    "load": "models",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'phasenet' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(f"phasenet.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
