"""How a file is written."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from phasenet.options import Options

__all__ = ["Dialect"]


@dataclass(frozen=True)
class Dialect(Options):
    """See ``configs/reading.yaml``. Advice names an option with the ``prefix`` that the user has to write before it."""

    config: ClassVar[str] = "reading"
    separator: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str
    header: bool | None
    comments: bool | None
    part: str | None
    missing: list[float]
    drop_missing: bool
    compensate: bool | None
    prefix: str = field(default="", repr=False)
    remembered: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def under(cls, prefix: str, values: dict[str, Any]) -> Self:
        """Remove these options from a section, whose name with its dot is ``prefix``, and parse them."""
        values["prefix"] = prefix
        return cls.take(values)

    def chosen(self, name: str) -> Any:
        """Return an option that changes a format's values or, if it is not set, what the model was trained with."""
        return self.remembered.get(name) if getattr(self, name) is None else getattr(self, name)

    def option(self, name: str) -> str:
        """Name an option in a message."""
        return f"the option {self.prefix}{name}"
