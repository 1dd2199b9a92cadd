"""All that differs between operating systems, each with what happens where it is lacking."""

import ctypes
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

__all__ = ["after_fork", "cache_folder", "file_lock", "openmp", "shell_word", "spare_address_space"]

_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def openmp() -> Callable[[Callable[[], None], int], None] | None:
    """Return a call that runs a function on each of some of torch's OpenMP threads, or ``None`` if there is none.

    It is what ``#pragma omp parallel`` compiles to. Windows' loader does not look for it in torch's dependencies.
    """
    import torch

    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.argtypes, parallel.restype = [_Body, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return lambda body, threads: parallel(_Body(lambda _: body()), None, threads, 0)


def after_fork(action: Callable[[], None]) -> None:
    """Call a function in each forked child, on a system that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def cache_folder() -> Path:
    """Return the user's folder for downloads and converted data. ``XDG_CACHE_HOME`` moves it on any system."""
    import platformdirs

    return Path(os.environ.get("XDG_CACHE_HOME") or platformdirs.user_cache_dir()) / "phasenet"


def file_lock(path: Path) -> Any:
    """Return a lock that ends with its process. On a disk without locks, as on some clusters, it is a marker file."""
    from filelock import FileLock

    return FileLock(path)


def spare_address_space() -> None:
    """Keep Arrow's own allocator from reserving a gigabyte at once, which counts against a job's memory limit."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def shell_word(text: str) -> str:
    """Quote an argument for the system's shell."""
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)
