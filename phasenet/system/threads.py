"""Threads for kernels that release the GIL.

Numba's own ``prange`` does not survive a fork or two calling threads, and it changes torch's thread count. Torch's
OpenMP threads are the best choice where they can be had: after each of its operations they spin for milliseconds, so
they start at once, and any other thread has to fight them for a core. They do not survive a fork either, so a
plain pool serves in a forked child, and for jobs too small for the whole team.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from phasenet.system import platforms

__all__ = ["ahead", "run_ranges", "run_tasks"]

_forked = False
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

TASK_VALUES = 2**16  # a pass over fewer is not worth waking a thread for


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="phasenet")  # threads start only as they are needed


def _after_fork() -> None:
    global _forked
    _forked = True
    _pool.cache_clear()  # a child inherits the pool but not its threads


platforms.after_fork(_after_fork)


def ahead(function: Callable[[_Item], _Result], items: Iterable[_Item], most: int = 8) -> Generator[_Result]:
    """Map a function over items, in order, with other threads working on a few of the next ones."""
    import torch

    threads, items = min(most, torch.get_num_threads()), iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or threads < 2:
        yield from map(function, chain(first, items))
        return
    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(function, first.pop(0)) for _ in range(2))
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def run_tasks(task: Callable[[int], object], count: int) -> None:
    """Call ``task(0)`` to ``task(count - 1)`` on at most ``torch.get_num_threads()`` threads, this one included."""
    import torch

    waiting, threads = iter(range(count)), torch.get_num_threads()
    failures: list[BaseException] = []

    def work() -> None:
        try:
            for number in waiting:
                task(number)
        except BaseException as error:  # Ctrl-C too: nothing may be raised through OpenMP, or while helpers still write
            failures.append(error)

    helpers = []
    if 1 < threads <= count and not _forked and (parallel := platforms.openmp()):
        parallel(work, threads)
    else:
        helpers = [_pool().submit(work) for _ in range(min(count, threads) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():  # one that never started has nothing left to do
            helper.result()
    if failures:
        raise failures[0]


def run_ranges(task: Callable[[int, int], object], count: int, values: int) -> None:
    """Call ``task(low, high)`` on ranges that cover ``count`` items, which hold that many values in all."""
    import torch

    tasks = min(count, values // TASK_VALUES, 4 * torch.get_num_threads())
    if tasks < 2:
        task(0, count)
    else:
        run_tasks(lambda i: task(count * i // tasks, count * (i + 1) // tasks), tasks)
