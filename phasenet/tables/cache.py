"""Keeping the packed form of a large table, so that it is converted once."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from phasenet.files import cache_folder
from phasenet.tables.packing import MappedBags, Packer
from phasenet.tables.table import Table

__all__ = ["cached"]

LAYOUT = 1  # of a converted table's folder

log = logging.getLogger(__name__)


class _Done(Exception):
    """Another process finished the conversion while this one waited for the lock."""


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _open(folder: Path) -> Table:
    with np.load(folder / "table.npz") as facts:
        bags = MappedBags(folder / "points", facts["sizes"], int(facts["width"]))
        plain = {name: facts[name].tolist() for name in ("title", "ids", "bag_column", "features", "dropped")}
        return Table(bags=bags, numbers=facts["numbers"], texts=facts["texts"], **plain)


def cached(files: list[Path], request: object, read: Callable[[Packer], Table]) -> Table:
    """Return the table that an earlier request for these files left, if they are unchanged, or else read it.

    Only a table too large for memory is kept. Its folder appears whole or not at all, and replaces that of the
    files' earlier content. Processes that ask at the same time wait for the first.
    """
    home = cache_folder() / "tables" / _digest(LAYOUT, [path.resolve() for path in files], request)
    states = [path.stat() for path in files]
    folder = home / _digest([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])
    lock = FileLock(home.with_suffix(".lock"))

    def claim() -> Path:
        home.mkdir(parents=True, exist_ok=True)
        lock.acquire()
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
            facts = {name: value for name, value in vars(table).items() if name != "bags"}
            facts |= {"sizes": np.diff(table.bags.host_offsets), "width": table.bags.num_features}
            np.savez(packer.folder / "table.npz", **facts)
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
        lock.release()
    return _open(folder)
