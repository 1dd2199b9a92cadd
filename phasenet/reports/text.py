"""Tables and settings as plain text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

__all__ = ["aligned", "flatten"]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of text as a table whose first column is flush left and whose others are flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        row[0].ljust(widths[0]) + "".join(c.rjust(w + 3) for c, w in zip(row[1:], widths[1:], strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested settings under the dotted names that a command line uses."""
    for name, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
