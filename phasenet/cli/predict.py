"""The command ``predict``."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.cli import command
from phasenet.errors import InputError, MissingColumn
from phasenet.models import load
from phasenet.options import Fraction, checked
from phasenet.reports.predictions import prediction_columns, write_predictions
from phasenet.system.devices import choose_device
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import open_sheet
from phasenet.tables.reader import read
from phasenet.tables.writer import check_ending

__all__ = ["main"]

FLAGS = "out_of_range"

log = logging.getLogger("phasenet.predict")


def _check_output(output: Path) -> None:
    """Refuse, before any work, a kind of file that cannot be written, or to overwrite anything but predictions."""
    check_ending(output)
    if output.exists() and output.stat().st_size:
        try:
            names = open_sheet(output, [FLAGS], Dialect.of()).names
        except InputError:
            names = []
        if FLAGS not in names:
            raise InputError(
                f"output={output} would overwrite something that this command did not write: name a new file"
            )


@command.job
def main(config: dict[str, Any]) -> None:
    """Write a prediction for each bag, given the content of ``configs/predict.yaml``."""
    checkpoint, source, output = (command.path(config, name) for name in ("checkpoint", "input", "output"))
    model = load(checkpoint, choose_device(config["accelerator"]))
    schema, coverage = model.schema.inputs, checked("coverage", config["coverage"], Fraction | None) or model.coverage
    if "bag" in command.given():
        schema = replace(schema, bag=checked("bag", config["bag"], str | None))
    _check_output(output)
    try:
        data = read(source, schema, Dialect.take(config), checked("labels", config["labels"], str | None))
    except MissingColumn as error:
        advice = "Name the bag column with bag=COLUMN, or make each file a bag with bag=null"
        hints = {schema.bag: advice} | dict.fromkeys(
            schema.covariates, "Or give a table of bags that has it, with labels=FILE"
        )
        raise InputError(f"{error}. {hints[error.column]}") if error.column in hints else error from None

    flags = model.out_of_range(data)
    outside = [""] * len(flags)
    for bag in np.flatnonzero(flags.any(1)):
        outside[bag] = " ".join(name for name, flag in zip(schema.names, flags[bag], strict=True) if flag)
    columns = [*prediction_columns(model.prediction(data.bags, coverage)), (FLAGS, outside)]
    write_predictions(output, data.schema.key, data.ids, columns, model.origin.simulated)

    if data.gaps:
        log.info("%s", data.remarks[0])
    if model.origin.simulated:
        log.warning("This model was trained on simulated data.")
    for name, count in zip(schema.names, flags.sum(0), strict=True):
        if count:
            log.warning(
                "In %d of %d bags, %r is far outside its training range: check its unit.", count, len(flags), name
            )
    print(f"Wrote predictions for {len(flags)} bags to {output}")
