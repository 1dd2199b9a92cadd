"""What happens on other systems, forced on this one."""

import errno
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from phasenet import ecf
from phasenet.errors import FolderInUse, InputError
from phasenet.schema import Schema
from phasenet.system import platforms
from phasenet.system.folders import hold
from phasenet.tables import packing
from phasenet.tables.reader import read
from phasenet.tables.writer import write_table


@pytest.mark.parametrize("fault", [OSError, AttributeError])
def test_without_openmp_a_pool_gives_the_same_result(fault, monkeypatch, request):
    def refuse(_):
        raise fault

    request.addfinalizer(platforms.openmp.cache_clear)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    x, w = torch.randn(200, 100, 3), torch.randn(128, 3)
    expected = ecf(x, w)
    platforms.openmp.cache_clear()
    monkeypatch.setattr(platforms.ctypes, "CDLL", refuse)
    assert platforms.openmp() is None and ecf(x, w).equal(expected)


def test_without_fork(monkeypatch):
    monkeypatch.delattr(os, "register_at_fork", raising=False)
    assert platforms.after_fork(pytest.fail) is None


def test_the_cache_folder_is_the_systems_own_unless_it_is_moved(monkeypatch, tmp_path):
    assert platforms.cache_folder() == tmp_path / "cache" / "phasenet"
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda: "Library/Caches")
    assert platforms.cache_folder() == Path("Library/Caches/phasenet")


@pytest.mark.filterwarnings("ignore:.*flock")
def test_a_disk_without_locks_still_keeps_two_runs_apart(monkeypatch, tmp_path):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    for _ in range(2):
        with hold(tmp_path), pytest.raises(FolderInUse), hold(tmp_path):
            pass


def test_advice_is_quoted_for_the_shell(monkeypatch):
    for system, expected in ("linux", "'resume=a b'"), ("win32", '"resume=a b"'):
        monkeypatch.setattr(sys, "platform", system)
        assert platforms.shell_word("resume=a b") == expected


def test_a_full_disk_is_named(monkeypatch, tmp_path):
    write_table(tmp_path / "a.parquet", [("bag", np.arange(9000) // 9), ("x", np.ones(9000))])
    monkeypatch.setattr(packing, "MEMORY_BYTES", 100)
    monkeypatch.setattr("phasenet.tables.sheet.BLOCK_VALUES", 2048)
    usage = packing.shutil.disk_usage(tmp_path)
    monkeypatch.setattr(packing.shutil, "disk_usage", lambda _: usage._replace(free=0))
    with pytest.raises(InputError, match=r"no room.*XDG_CACHE_HOME"):
        read(tmp_path / "a.parquet", Schema(["x"]))


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs a list of the open files")
@pytest.mark.parametrize("ending", ["csv", "parquet", "h5", "nc"])
@pytest.mark.parametrize("feature", ["x", "absent", "wild"])
def test_no_file_is_left_open_which_would_lock_it_on_windows(ending, feature, tmp_path, request):
    columns = {"bag": [1, 1, 2], "x": [1.0, 2, 4], "wild": [1, np.inf, 2]}
    for path in (tmp_path / f"{i}.{ending}" for i in range(4)):
        if ending in ("h5", "nc"):
            with h5py.File(path, "w") as file:
                file.update(columns)
        else:
            write_table(path, list(columns.items()))
    gc.disable()
    request.addfinalizer(gc.enable)
    try:
        kept = read(tmp_path, Schema([feature]))
    except InputError as error:
        kept = error  # as a notebook keeps it, with its frames
    assert isinstance(kept, InputError) == (feature != "x")
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            assert link.readlink().parent != tmp_path
