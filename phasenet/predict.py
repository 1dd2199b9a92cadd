"""``python -m phasenet.predict``: apply a saved model to a table of new bags."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from phasenet import command
from phasenet.devices import choose_device
from phasenet.errors import InputError
from phasenet.models import load
from phasenet.models.intervals import COVERAGE
from phasenet.options import checked
from phasenet.reports.predictions import prediction_columns, write_predictions
from phasenet.tables import Columns, ReadOptions, read_table
from phasenet.tables.formats import open_sheet
from phasenet.tables.writer import check_ending

__all__ = ["main", "predict"]

FLAGS = "out_of_range"

log = logging.getLogger("phasenet.predict")


def _check_output(output: Path) -> None:
    """Refuse, before any work, a kind of file that cannot be written, or to overwrite anything but predictions."""
    check_ending(output)
    if output.exists() and output.stat().st_size:
        try:
            names = open_sheet(output, [FLAGS], ReadOptions.of()).names
        except InputError:
            names = []
        if FLAGS not in names:
            raise InputError(
                f"output={output} would overwrite something that this command did not write: name a new file"
            )


def predict(config: dict[str, Any], given: set[str]) -> None:
    """Write a prediction for each bag, given the content of ``configs/predict.yaml`` and the names set."""
    checkpoint, source, output = (command.path(config, name) for name in ("checkpoint", "input", "output"))
    model = load(checkpoint, choose_device(config["accelerator"]))
    schema, trained_on = model.schema, model.origin.get("dataset", {})
    _check_output(output)
    reading = ReadOptions.take(dict(config))
    reading = replace(reading, missing=reading.missing + checked("missing", trained_on.get("missing", []), list[float]))
    bag_column = checked("bag", config["bag"], str | None) if "bag" in given else model.bag_column
    coverage = config["coverage"] or (COVERAGE if model.calibration.supports(COVERAGE) else None)
    table = read_table(source, Columns(bag_column, schema.features), reading)

    flags = model.out_of_range(table.bags)
    outside = [""] * len(flags)
    for bag in np.flatnonzero(flags.any(1)):
        outside[bag] = " ".join(name for name, flag in zip(schema.features, flags[bag], strict=True) if flag)
    columns = [*prediction_columns(model, model.outputs(table.bags), coverage), (FLAGS, outside)]
    write_predictions(output, table.bag_column, table.ids, columns, model.origin.get("simulated", False))

    if model.origin.get("simulated"):
        log.warning("This model was trained on simulated data.")
    for name, count in zip(schema.features, flags.sum(0), strict=True):
        if count:
            log.warning(
                "In %d of %d bags, %r is far outside its training range: check its unit.", count, len(flags), name
            )
    print(f"Wrote predictions for {len(flags)} bags to {output}")


def main(settings: DictConfig) -> None:
    """Run Hydra's job."""
    with command.reporting_errors():
        predict(command.plain(settings, "predict"), command.given())


if __name__ == "__main__":
    command.run("predict", main)
