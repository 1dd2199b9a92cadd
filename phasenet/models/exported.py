"""A whole model as ONNX, recorded from its own code."""

import json
import logging
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from phasenet.errors import needed
from phasenet.models.model import BagModel
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import LARGEST
from phasenet.system.files import atomic

__all__ = ["category_numbers", "export_onnx"]


def category_numbers(names: list[str]) -> dict[str, float]:
    """Return what stands for each category in a float32 input: itself if all are numbers, and else its position."""
    with suppress(ValueError):
        if len(set(values := np.array(names, np.float32).tolist())) == len(names):
            return dict(zip(names, values, strict=True))
    return {name: position for position, name in enumerate(names)}


class _Served(nn.Module):
    """Maps raw points and the bags' sizes to all that ``predict`` gives.

    A graph cannot raise an error, so a bag that ``predict`` would refuse gets NaN.
    """

    def __init__(self, model: BagModel, coverage: float | None) -> None:
        super().__init__()
        self.model, schema = model, model.schema
        self.factor = None if coverage is None or schema.classes else model.calibration.factor(coverage)
        self.names = ["prediction", *["lower", "upper"] * (self.factor is not None), "novelty"]
        self.gappy = torch.tensor([name in [*(schema.gaps or {}), *schema.covariates] for name in schema.names])
        self.unsigned = torch.tensor([name in [schema.weight, *schema.errors.values()] for name in schema.names])

    def forward(self, points: Tensor, sizes: Tensor) -> tuple[Tensor, ...]:
        model, schema = self.model, self.model.schema
        for value in schema.missing:
            points = points.masked_fill(points == value, torch.nan)
        wrong = (points.abs() >= LARGEST) | (points.isnan() & ~self.gappy) | (self.unsigned & (points < 0))
        for name, known in schema.categories.items():
            own, column = torch.tensor(schema.mask([name], "categorical")), points[:, [schema.names.index(name)]]
            matches = column == torch.tensor([*category_numbers(known).values()], dtype=torch.float32)
            present = own & ~column.isnan()
            points = points.where(~present, matches.float().argmax(1, keepdim=True).float())
            wrong = wrong | (present & ~matches.any(1, keepdim=True))
        bags = Bags.from_sizes(points.masked_fill(wrong, 0), sizes, gaps=True)
        if schema.covariates:
            wrong = wrong | (bags.unsteady() & torch.tensor(model.encoder.of_bags))
        encoded = model.encoder(bags)
        refused = (bags.sums(wrong.any(1)) > 0) | ~(encoded.totals > 0) | (sizes.sum() != points.shape[0])
        outputs = model.checked(encoded.with_points(encoded.points.nan_to_num()))  # or one bag could stop the rest
        found = [
            model.labels.decode(outputs),
            *([] if self.factor is None else model.labels.bounds(outputs, self.factor)),
        ]
        found = [own.masked_fill(refused[:, None], torch.nan) for own in found]
        found = found if schema.num_outputs > 1 else [own[:, 0] for own in found]
        return *found, outputs[:, -1].masked_fill(refused, torch.nan)


def export_onnx(model: BagModel, path: str | Path, coverage: float | None = None) -> list[str]:
    """Write a model that is on the CPU as one ONNX file, and return the names of its outputs.

    Args:
        coverage: That of the intervals; by default 0.9, if the model has any.
    """
    optimizer = needed("onnxscript.optimizer", "onnx")
    coverage, schema = coverage or model.coverage, model.schema
    served, logger = _Served(model, coverage).eval(), logging.getLogger("torch.onnx")
    example, level = (torch.zeros(11, len(schema.names)), torch.tensor([2, 4, 5])), logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                served,
                example,
                output_names=served.names,
                dynamic_shapes=({0: "N"}, {0: "B"}),
                optimize=False,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    optimizer.fold_constants(program.model)  # the exporter's other rewrites are slow, and a runtime makes its own
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # it holds this machine's paths
    facts = {name: getattr(schema, name) for name in ("features", "targets", "classes")}
    facts["categories"] = {name: category_numbers(known) for name, known in schema.categories.items()}
    facts |= {"coverage": coverage if "lower" in served.names else None, "simulated": model.origin.simulated}
    program.model.metadata_props.update({name: json.dumps(value) for name, value in facts.items()})
    with atomic(path) as temporary:
        temporary.write_bytes(program.model_proto.SerializeToString())
    return served.names
