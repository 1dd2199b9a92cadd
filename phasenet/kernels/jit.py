"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numpy.typing import NDArray

__all__ = ["Array", "kernel"]

Array = NDArray[Any]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on its first call, to run without the GIL."""
    try:  # Numba caches beside the source or, if that is read-only, in the user's cache folder
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # neither can be written
        return njit(function, nogil=True, error_model="numpy")
