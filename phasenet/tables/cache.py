"""Keeping the packed form of a large table, so that it is converted once."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasenet.ops.bags import Bags
from phasenet.system.platforms import cache_folder, file_lock
from phasenet.tables.packing import MappedBags, Packer

__all__ = ["Table", "cached"]

LAYOUT = 4  # of a converted table's folder
_JSON = "categories", "notes", "choices"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """A table's bags, in order of first appearance.

    Attributes:
        facts: For each of ``Schema.per_bag``, its number or its text for each bag.
        bag: The bag column, as the table writes it.
        notes: What was done to the stored values.
        choices: See :class:`Sheet`.
    """

    title: str
    bags: Bags
    ids: list[str]
    facts: dict[str, NDArray[Any]]
    bag: str
    features: list[str]
    dropped: int
    categories: dict[str, list[str]]
    notes: list[str]
    choices: dict[str, Any]


class _Done(Exception):
    """Another process finished the conversion while this one waited for the lock."""


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _store(table: Table, folder: Path) -> None:
    stored: dict[str, Any] = vars(table) | {"bags": np.diff(table.bags.host_offsets), "facts": list(table.facts)}
    stored |= {name: json.dumps(stored[name]) for name in _JSON}
    np.savez(folder / "table.npz", *table.facts.values(), width=table.bags.num_features, **stored)


def _open(folder: Path) -> Table:
    with np.load(folder / "table.npz") as stored:
        bags = MappedBags(folder / "points", stored["bags"], int(stored["width"]))
        facts = {name: stored[f"arr_{i}"] for i, name in enumerate(stored["facts"].tolist())}
        plain = {name: stored[name].tolist() for name in ("title", "ids", "bag", "features", "dropped")}
        return Table(bags=bags, facts=facts, **plain, **{name: json.loads(stored[name].item()) for name in _JSON})


def cached(files: list[Path], request: object, read: Callable[[Packer], Table]) -> Table:
    """Return the table that an earlier request for these files left, if they are unchanged, or else read it.

    Only a table too large for memory is kept. Its folder appears whole or not at all, and replaces that of the
    files' earlier content. Processes that ask at the same time wait for the first.
    """
    home = cache_folder() / "tables" / _digest(LAYOUT, [path.resolve() for path in files], request)
    states = [path.stat() for path in files]
    folder = home / _digest([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])
    held = ExitStack()

    def claim() -> Path:
        home.mkdir(parents=True, exist_ok=True)
        held.enter_context(file_lock(home.with_suffix(".lock")))
        if folder.exists():
            raise _Done
        for stale in home.iterdir():  # an earlier version, or what a killed conversion left
            shutil.rmtree(stale, ignore_errors=True)
        log.info("The data is large, so it is converted once into %s", folder)
        (home / "partial").mkdir()
        return home / "partial"

    packer = Packer(claim)
    try:
        if not folder.exists():
            table = read(packer)
            if packer.folder is None:
                return table
            _store(table, packer.folder)
            del table
            for path in packer.folder.iterdir():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            packer.folder.rename(folder)
    except _Done:
        pass
    finally:
        if packer.folder is not None:
            shutil.rmtree(packer.folder, ignore_errors=True)
        held.close()
    return _open(folder)
