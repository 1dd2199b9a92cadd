"""The command ``export``."""

from typing import Any

from phasenet.cli import command
from phasenet.errors import InputError
from phasenet.models import load
from phasenet.models.exported import category_numbers, export_onnx
from phasenet.options import Fraction, checked

__all__ = ["main"]


@command.job
def main(config: dict[str, Any]) -> None:
    """Write a model as ONNX, given the content of ``configs/export.yaml``."""
    checkpoint, output = command.path(config, "checkpoint"), command.path(config, "output")
    if output.suffix.lower() != ".onnx":
        raise InputError(f"output={output} should end in .onnx")
    model = load(checkpoint)
    names, schema = export_onnx(model, output, checked("coverage", config["coverage"], Fraction | None)), model.schema
    print(f"Wrote {output}", f"Inputs: points (N, {len(schema.names)}) float32, sizes (B,) int64", sep="\n")
    print(f"The points' columns: {', '.join(schema.names)}")
    for name, known in schema.categories.items():
        print(f"In {name}, give {', '.join(f'{code:.9g} for {own}' for own, code in category_numbers(known).items())}")
    print(f"Outputs: {', '.join(names)}")
    if schema.classes:
        print(f"A prediction is the probabilities of {', '.join(schema.classes)}")
    if model.origin.simulated:
        print("This model was trained on simulated data.")
