"""Where and for how long to train."""

from dataclasses import dataclass
from typing import Any, ClassVar

from phasenet.devices import Accelerator
from phasenet.options import Count, Options, defaults

__all__ = ["TrainerOptions"]


@dataclass(frozen=True)
class TrainerOptions(Options):
    """See ``configs/trainer/default.yaml``."""

    section: ClassVar[str] = "trainer."
    accelerator: Accelerator
    max_epochs: Count
    patience: Count
    enable_progress_bar: bool

    @classmethod
    def of(cls, **changes: Any) -> "TrainerOptions":
        """Return the default options with some of them changed."""
        return cls.parse({**defaults("trainer/default"), **changes})
