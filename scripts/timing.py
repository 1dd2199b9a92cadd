"""Timing and printing shared by the benchmarks."""

import ctypes
import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pyarrow
import torch


def race(runners: Mapping[str, Callable[[], object]], seconds: float = 0.3, rounds: int = 3) -> dict[str, float]:
    """Return each runner's median time in seconds. They take turns, so that a busy spell slows all alike."""

    def once(runner: Callable[[], object]) -> float:
        start = time.perf_counter()
        runner()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for runner in runners.values():
        once(runner)  # compile and warm up
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            deadline = time.perf_counter() + seconds / rounds
            times[name].append(once(runner))
            while time.perf_counter() < deadline:
                times[name].append(once(runner))
    return {name: statistics.median(values) for name, values in times.items()}


def megabytes(name: str, process: int | str = "self") -> float:
    """Return one of Linux's counts of a process's memory, such as ``VmHWM``; 0 once the process has ended."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{name}:")[2].partition("kB")[0] or 0) / 1024


def peak_megabytes(runner: Callable[[], object]) -> float:
    """Return how far a call raises the process's resident memory, once the allocators have given back theirs."""
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = megabytes("VmRSS")
    runner()
    return megabytes("VmHWM") - before


def markdown_row(cells: Iterable[object]) -> str:
    """Return a row of a Markdown table."""
    texts = (
        format(cell, ".3g" if cell < 999.5 else ",.0f") if isinstance(cell, float) else str(cell) for cell in cells
    )
    return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"


def print_row(cells: Iterable[object]) -> None:
    """Print a row of a Markdown table, with escapes for whatever the terminal cannot show."""
    print(markdown_row(cells).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def print_header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(names)
    print_row("---" for _ in names)
