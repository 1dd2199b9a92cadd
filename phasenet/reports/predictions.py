"""The tables of predictions and of points' influences."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from phasenet.models import BagModel, Prediction
from phasenet.ops.tensors import Floats
from phasenet.schema import FILE_STEP, Schema
from phasenet.tables.dataset import Dataset
from phasenet.tables.writer import write_blocks, write_table

__all__ = [
    "influence_names",
    "label_columns",
    "prediction_columns",
    "source_columns",
    "write_influences",
    "write_predictions",
]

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


def influence_names(schema: Schema) -> list[str]:
    """Return the names of the columns of influences: one for each target, or for each class."""
    names = schema.classes or schema.targets
    return [f"influence_{name}" for name in names] if len(names) > 1 else ["influence"]


def source_columns(sources: Floats, files: list[Path], named: bool) -> list[Column]:
    """Turn values of the feature ``SOURCE`` into each one's file, if that is to be ``named``, and its row."""
    file, row = np.divmod(sources.astype(np.int64), FILE_STEP)
    return [("source", pa.DictionaryArray.from_arrays(file - 1, [*map(str, files)]))] * named + [("row", row)]


def _marked(columns: list[Column], simulated: bool) -> list[Column]:
    return [*columns, ("data", pa.repeat("simulated", len(columns[0][1])))] if simulated else columns


def write_predictions(path: Path, bag: str, ids: list[str], columns: list[Column], simulated: bool) -> None:
    """Write a row for each bag, with a column that says so if the model or the bags come from simulated data."""
    write_table(path, _marked([(bag, ids), *columns], simulated))


def write_influences(path: Path, model: BagModel, data: Dataset, files: list[Path]) -> None:
    """Write a row for each point of a data set whose last feature is ``SOURCE``, a block at a time."""
    schema, sources = model.schema, data.bags.points[:, -1].numpy()

    def blocks() -> Iterator[list[Column]]:
        first = 0
        for block, found in model.influences(data.bags.with_points(data.bags.points[:, :-1])):
            start, bags = data.bags.host_offsets[first], np.arange(len(block)).repeat(np.diff(block.host_offsets))
            columns = [(data.schema.key, pa.DictionaryArray.from_arrays(bags, data.ids[first : first + len(block)]))]
            columns += source_columns(sources[start : start + len(found)], files, len(files) > 1)
            columns += zip(influence_names(schema), found.T.contiguous().numpy(force=True), strict=True)
            yield _marked(columns, model.origin.simulated)
            first += len(block)

    write_blocks(path, blocks())
