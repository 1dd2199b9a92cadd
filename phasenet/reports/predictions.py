"""The table of predictions."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasenet.models import Prediction
from phasenet.schema import Schema
from phasenet.tables.writer import write_table

__all__ = ["label_columns", "prediction_columns", "write_predictions"]

Column = tuple[str, Any]


def label_columns(kind: str, values: NDArray[Any], schema: Schema) -> list[Column]:
    """Name ``(B, T)`` values ``kind``, or ``kind_<target>`` if there are several. Class numbers become names."""
    if schema.classes:
        return [(kind, np.array(schema.classes)[values[:, 0].astype(int)].tolist())]
    return [
        (kind if len(schema.targets) == 1 else f"{kind}_{name}", own)
        for name, own in zip(schema.targets, values.T, strict=True)
    ]


def prediction_columns(prediction: Prediction) -> list[Column]:
    """Return the predictions, and then the classes' probabilities or any intervals' bounds."""
    schema, values = prediction.schema, prediction.values
    if schema.classes:
        probabilities = [(f"probability_{name}", own) for name, own in zip(schema.classes, values.T, strict=True)]
        return [("prediction", prediction.labels.tolist()), *probabilities]
    columns = label_columns("prediction", values, schema)
    if prediction.bounds is not None:
        lower, upper = prediction.bounds
        columns += label_columns("lower", lower, schema) + label_columns("upper", upper, schema)
    return columns


def write_predictions(path: Path, bag: str, ids: list[str], columns: list[Column], simulated: bool) -> None:
    """Write a row for each bag, with a column that says so if the model or the bags come from simulated data."""
    write_table(path, [(bag, ids), *columns, *([("data", ["simulated"] * len(ids))] if simulated else [])])
