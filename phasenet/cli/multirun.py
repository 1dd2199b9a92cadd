"""The Hydra callback that ends a sweep of ``train``."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from phasenet.errors import FolderInUse
from phasenet.system.folders import FAILURE, hold

__all__ = ["SweepSummary"]

_held = ExitStack()  # not the callback's own, since launchers pickle that


class SweepSummary(Callback):
    """Compares the runs that finished, and names those that did not."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        try:
            _held.enter_context(hold(Path(config.hydra.sweep.dir)))
        except FolderInUse as error:  # Hydra would turn it into a warning
            sys.exit(f"error: {error}")
        self.before = self._endings(config)  # a folder may hold an earlier sweep

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        with _held:
            self._summarise(config)

    def _summarise(self, config: DictConfig) -> None:
        from phasenet.reports.sweep import summarise_sweep

        folder, endings = Path(config.hydra.sweep.dir), sorted(path for path, _ in self._endings(config) - self.before)
        if finished := [path.parent for path in endings if path.name != FAILURE]:
            print(f"\n{summarise_sweep(folder, finished)}\n\nThe table and its plot are in {folder.absolute()}")
        if failed := [
            f"run {path.parent.name}: {path.read_text(encoding='utf-8')}" for path in endings if path.name == FAILURE
        ]:
            sys.exit("\n".join([f"error: {len(failed)} of {len(endings)} runs stopped", *failed]))

    @staticmethod
    def _endings(config: DictConfig) -> set[tuple[Path, int]]:
        paths = (path for name in ("metrics.json", FAILURE) for path in Path(config.hydra.sweep.dir).rglob(name))
        return {(path, path.stat().st_mtime_ns) for path in paths if not path.parent.name.startswith("earlier-")}
