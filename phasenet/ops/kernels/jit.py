"""How every CPU kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

__all__ = ["Array", "kernel"]

Array = NDArray[Any]

_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()


class _Cache(FunctionCache):
    """Numba's own looks only at a kernel's file, not at those that it inlines, and lets a disk's faults through."""

    def _index_key(self, *arguments: Any) -> tuple[Any, str]:
        return super()._index_key(*arguments), _SOURCES

    def load_overload(self, *arguments: Any) -> Any:
        return self._attempt(super().load_overload, *arguments)

    def save_overload(self, *arguments: Any) -> None:
        self._attempt(super().save_overload, *arguments)

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> Any:
        with suppress(Exception):  # a file that was cut short fails in many ways
            return action(*arguments)
        with suppress(OSError):
            self.flush()  # the index may name code that was not written


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call, to run without the GIL, and cache it if that is possible."""
    compiled = njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the source's folder nor the user's cache folder can be written
        compiled._cache = _Cache(function)
    return compiled
