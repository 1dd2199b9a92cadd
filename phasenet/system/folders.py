"""A run's folder, which one process writes to at a time, and in which nothing is overwritten."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phasenet.errors import FolderInUse, InputError
from phasenet.system.platforms import file_lock

__all__ = ["FAILURE", "claim", "hold"]

FAILURE = "error.txt"  # what a run of a sweep leaves if it stops, so that the other runs can go on
OWNER = ".phasenet"  # names the command whose results a folder holds
_SCORES = ["metrics.json", "predictions.csv", "report.html"]
OUTPUTS = {
    "train": [*_SCORES, "config.yaml", "model.pt", "checkpoints", FAILURE, "hparams.yaml", "events.out.tfevents.*"],
    "evaluate": _SCORES,
    "compare": ["comparison.json", "report.html"],
}

log = logging.getLogger(__name__)


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The system lets go of it if this process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = file_lock(folder / f"{OWNER}.lock").acquire(blocking=False)
    except TimeoutError:
        raise FolderInUse(f"another run is writing to {folder}: wait for it, or choose another folder") from None
    with held:
        yield


def _earlier_results(folder: Path, command: str) -> list[Path]:
    found, owner = [path for pattern in OUTPUTS[command] for path in folder.glob(pattern)], folder / OWNER
    previous = owner.read_text(encoding="utf-8") if owner.exists() else None
    if previous != command and (names := [path.name for path in found if path.name != FAILURE]):
        raise InputError(f"{folder} holds {', '.join(names)}, which may not be {command}'s own: choose another folder")
    return found


@contextmanager
def claim(folder: Path, command: str) -> Iterator[None]:
    """Hold a folder, with a command's earlier results moved aside. Files that it did not write are refused."""
    _earlier_results(folder, command)  # first without the lock, so that a refusal leaves no file behind
    with hold(folder):
        if found := _earlier_results(folder, command):
            earlier = next(path for n in itertools.count(1) if not (path := folder / f"earlier-{n}").exists())
            earlier.mkdir()
            for path in found:
                path.rename(earlier / path.name)
            log.info("Moved the earlier results in %s to %s", folder, earlier)
        (folder / OWNER).write_text(command, encoding="utf-8")
        yield
