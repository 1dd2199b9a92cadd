"""The table of predictions."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from phasenet.tables import write_table

__all__ = ["by_target", "write_predictions"]


def by_target(kind: str, values: NDArray[Any], targets: list[str]) -> list[tuple[str, Any]]:
    """Name the columns of values that have one for each target: ``kind`` alone, or ``kind_<target>`` for several."""
    columns = values.reshape(len(values), -1).T
    return [
        (kind if len(targets) == 1 else f"{kind}_{name}", column) for name, column in zip(targets, columns, strict=True)
    ]


def write_predictions(path: Path, bag: str, ids: list[str], columns: list[tuple[str, Any]], simulated: bool) -> None:
    """Write a row for each bag, with a column that says so if the model or the bags come from simulated data."""
    write_table(path, [(bag, ids), *columns, *([("data", ["simulated"] * len(ids))] if simulated else [])])
