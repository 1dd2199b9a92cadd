"""The command ``predict``."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from phasenet.cli import command
from phasenet.errors import ChanceWarning, InputError, MissingColumn
from phasenet.models import load
from phasenet.ops.tensors import without_kernels
from phasenet.options import Fraction, checked
from phasenet.reports.predictions import influence_names, prediction_columns, write_influences, write_predictions
from phasenet.schema import SOURCE
from phasenet.system.devices import choose_device
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import find_files
from phasenet.tables.reader import read
from phasenet.tables.writer import check_output

__all__ = ["main"]

FLAGS = "out_of_range"
FEW_POINTS = 20_000

log = logging.getLogger("phasenet.predict")


@command.job
def main(config: dict[str, Any]) -> None:
    """Write a prediction for each bag, given the content of ``configs/predict.yaml``."""
    checkpoint, source, output = (command.path(config, name) for name in ("checkpoint", "input", "output"))
    model = load(checkpoint, choose_device(config["accelerator"]))
    schema, coverage = model.schema.inputs, checked("coverage", config["coverage"], Fraction | None) or model.coverage
    if "bag" in command.given():
        schema = replace(schema, bag=checked("bag", config["bag"], str | None))
    check_output("output", output, [FLAGS])
    if points := None if config["points"] is None else command.path(config, "points"):
        if points.resolve() == output.resolve():
            raise InputError(f"points and output are both {output}: name two files")
        check_output("points", points, ["row", *influence_names(model.schema)])
        schema = replace(schema, features=[*schema.names, SOURCE])
    try:
        data = read(source, schema, Dialect.take(config), checked("labels", config["labels"], str | None))
    except MissingColumn as error:
        advice = "Name the bag column with bag=COLUMN, or make each file a bag with bag=null"
        hints = {schema.bag: advice} | dict.fromkeys(
            schema.covariates, "Or give a table of bags that has it, with labels=FILE"
        )
        raise InputError(f"{error}. {hints[error.column]}") if error.column in hints else error from None

    names = model.schema.names
    with without_kernels() if len(data.bags.points) < FEW_POINTS and not points else nullcontext():
        prediction, review = model.review(data.bags.with_points(data.bags.points[:, : len(names)]), coverage)
    far, reasons = [""] * len(data.ids), [""] * len(data.ids)
    for bag in np.flatnonzero(review.out_of_range.any(1)).tolist():
        far[bag] = " ".join(compress(names, review.out_of_range[bag]))
    for bag, own in review.reasons.items():
        reasons[bag] = "; ".join(own)
    columns = [*prediction_columns(prediction), (FLAGS, far), ("novelty", prediction.novelty), ("reason", reasons)]
    files = find_files(source, config["labels"])  # before the outputs can be among them
    write_predictions(output, data.schema.key, data.ids, columns, model.origin.simulated)
    if points:
        write_influences(points, model, data, files)

    for remark in replace(data, schema=replace(data.schema, left_out=[])).remarks:
        log.info("%s", remark)
    if model.origin.simulated:
        log.warning("This model was trained on simulated data.")
    for remark in review.remarks():
        log.warning("%s.", remark)
    if points and model.origin.chance:
        log.warning("%s", ChanceWarning())
    print(f"Wrote predictions for {len(data.ids)} bags to {output}, with {len(review.reasons)} flagged as novel")
    if points:
        print(f"Wrote the influences of {len(data.bags.points)} points to {points}")
