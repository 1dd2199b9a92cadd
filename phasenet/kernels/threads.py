"""A thread pool for kernels that release the GIL.

Numba's own ``prange`` does not survive a fork or two calling threads, and it changes torch's thread count.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

__all__ = ["run_tasks"]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="phasenet")  # threads start only as they are needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def run_tasks(task: Callable[[int], object], count: int) -> None:
    """Call ``task(0)`` to ``task(count - 1)`` on at most ``torch.get_num_threads()`` threads, this one included."""
    waiting = iter(range(count))

    def work() -> None:
        for number in waiting:
            task(number)

    helpers = [_pool().submit(work) for _ in range(min(count, torch.get_num_threads()) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():  # one that never started has nothing left to do
            helper.result()
