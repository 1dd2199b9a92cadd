"""Models and users' networks, run without phasenet."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from phasenet import Bags, CumulantLayer, PhaseLayer, load

runtime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")
FOLDER = Path(__file__).parent / "saved_models"


def saved(name):
    return FOLDER / f"{name}.pt", [np.float32(bag) for bag in json.loads((FOLDER / f"{name}.json").read_text())["bags"]]


def packed(bags):
    return {"points": np.concatenate(bags), "sizes": np.array([len(bag) for bag in bags])}


@pytest.mark.parametrize("name", ["format2/auto_roles", "format1/robust_classifier"])
def test_the_command_writes_what_predict_does(name, command):
    path, bags = saved(name)
    assert "Outputs: prediction" in command("export", f"checkpoint={path}", "output=a.onnx", "coverage=0.8")
    model, session = load(path), runtime.InferenceSession("a.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["features"]) == model.schema.features
    assert b"site-packages" not in Path("a.onnx").read_bytes()
    far, exact = bags[0].copy(), np.tile(bags[0][:1], (4, 1))
    far[:, 0], exact[:, 3:4] = far[:, 0] + 50, 0
    for own in (bags, bags[:1], [bags[1][:1]], [far, exact, np.tile(bags[2], (300, 1))] * 3):
        expected = (
            [model.predict_proba(own)]
            if model.schema.classes
            else [model.predict(own), *model.predict_interval(own, 0.8)]
        )
        for found, wanted in zip(session.run(None, packed(own)), [*expected, model.novelty(own)], strict=True):
            np.testing.assert_allclose(found, wanted, atol=2e-4)

    for column, value in [(0, np.inf), (2, -1), (4, 7), (5, 9)] if model.schema.categories else [(0, np.nan)]:
        spoiled = bags[0].copy()
        spoiled[1, column] = value
        found = session.run(None, packed([spoiled, bags[0][:0], bags[1]]))[0]
        assert np.isnan(found[:2]).all() and np.allclose(found[2], session.run(None, packed(bags))[0][1], atol=1e-5)


@pytest.mark.parametrize("name", ["auto_classifier", "phase_net", "lgrr", "pgrr"])
def test_the_other_cores_record_for_any_number_of_bags(name):
    model, free = load(saved(f"format2/{name}")[0]), torch.export.Dim.DYNAMIC
    program = torch.export.export(model, (torch.rand(3, 9, 2),), dynamic_shapes=({0: free, 1: free},))
    assert "phasenet" not in {getattr(node.target, "namespace", "") for node in program.graph.nodes}
    x = torch.randn(5, 20, 2) + 2
    torch.testing.assert_close(program.module()(x), model(x), atol=1e-4, rtol=0)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.phase, self.tails = nn.Linear(3, 1), PhaseLayer(3, 8), CumulantLayer(3, 4)

    def forward(self, points, sizes):
        bags = Bags.from_sizes(points, sizes, self.attention(points)[:, 0].sigmoid())
        return torch.cat([self.phase(bags), self.tails(bags)], 1)


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("ragged", [True, False])
def test_a_users_network_as_onnx(ragged, dynamo, tmp_path):
    if ragged:
        network, axes = Network().eval(), {"points": {0: "N"}, "sizes": {0: "B"}}
        example, other = (torch.randn(9, 3), torch.tensor([4, 5])), (torch.randn(30, 3), torch.tensor([1, 9, 20]))
    else:
        network, axes = nn.Sequential(PhaseLayer(3, 8), nn.Linear(16, 1)).eval(), {"input": {0: "B", 1: "n"}}
        example, other = (torch.randn(4, 9, 3),), (torch.randn(7, 20, 3),)
    shapes = {"dynamic_shapes" if dynamo else "dynamic_axes": axes}
    torch.onnx.export(network, example, tmp_path / "a.onnx", input_names=list(axes), dynamo=dynamo, **shapes)
    found = runtime.InferenceSession(tmp_path / "a.onnx").run(
        None, {name: own.numpy() for name, own in zip(axes, other, strict=True)}
    )
    np.testing.assert_allclose(found[0], network(*other).detach(), atol=1e-4)


def test_a_users_exported_program_loads_without_phasenet(tmp_path):
    network, other = Network(), (torch.randn(30, 3), torch.tensor([1, 9, 20]))
    shapes = ({0: torch.export.Dim.DYNAMIC},) * 2
    torch.export.save(
        torch.export.export(network, (torch.randn(9, 3), torch.tensor([4, 5])), dynamic_shapes=shapes),
        tmp_path / "a.pt2",
    )
    torch.save((other, network(*other).detach()), tmp_path / "case.pt")
    code = (
        "import sys, torch; sys.modules['phasenet'] = None; inputs, expected = torch.load('case.pt');"
        "torch.testing.assert_close(torch.export.load('a.pt2').module()(*inputs), expected, atol=1e-4, rtol=0)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_compiling_keeps_the_fused_operation():
    graphs = []
    torch.compile(PhaseLayer(3, 4), backend=lambda graph, _: graphs.append(graph.code) or graph)(torch.randn(2, 5, 3))
    assert "phasenet.ecf" in graphs[0]
