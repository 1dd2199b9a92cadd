"""Which device is chosen, on machines that are only described, and inputs that are on a device."""

import pytest
import torch

from phasenet import Bags, FourierLayer, PhaseLayer
from phasenet.errors import InputError
from phasenet.estimators import BagClassifier, BagRegressor
from phasenet.system import devices
from phasenet.training.placement import TrainerOptions
from phasenet.training.trainer import _placement


@pytest.fixture
def machine(monkeypatch):
    def describe(capability=(9, 0), builds=("sm_80", "sm_90a"), current=0):
        answers = {"is_available": True, "device_count": 4, "current_device": current, "get_device_name": "GPU"}
        for name, answer in (answers | {"get_device_capability": capability, "get_arch_list": builds}).items():
            monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
        devices._obstacle.cache_clear()

    yield describe
    devices._obstacle.cache_clear()


@pytest.mark.parametrize(("capability", "builds"), [((8, 9), ["sm_86"]), ((12, 0), ["sm_90", "compute_90"])])
def test_a_gpu_that_the_build_serves_is_taken(machine, capability, builds):
    machine(capability, builds)
    assert devices.choose_device("auto") == torch.device("cuda", 0) and devices.choose_device("cpu").type == "cpu"


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (12, 0)])
def test_a_gpu_without_kernels_is_passed_over(machine, capability):
    machine(capability, ["sm_75", "sm_90", "sm_100"])
    with pytest.warns(UserWarning, match="no kernels for the GPU"):
        assert devices.choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="accelerator is cuda, but this build"):
        devices.choose_device("cuda")


def test_each_process_keeps_to_its_own_gpu(machine, monkeypatch):
    machine(current=2)
    assert TrainerOptions.of().device.index == 2 and _placement(TrainerOptions.of())["devices"] == [2]
    for name, value in {"RANK": "3", "LOCAL_RANK": "3", "WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    assert TrainerOptions.of(devices=None).device.index == 3


def test_labels_groups_and_generators_may_be_on_a_device(device):
    y = (1 + torch.arange(40.0) % 2).to(device).requires_grad_()  # which NumPy refuses, as it does a GPU's tensor
    X, groups = torch.randn(40, 50, 1, device=device) + y[:, None, None], list(torch.arange(40, device=device) // 2)
    for estimator in (BagRegressor, BagClassifier):
        assert estimator("lgrr", num_frequencies=8, random_state=0).fit(X, y, groups).score(X, y) > 0.8
    layer = PhaseLayer.from_bags(X, 4, generator=torch.Generator(device))
    assert layer(X).shape == (40, 8)


def test_fixed_frequencies_off_the_cpu_are_not_read_back():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():  # whose tensors have no values to read
        layer = FourierLayer(2, 4, learnable=False)
        layer.frequencies = torch.nn.Parameter(torch.empty(4, 2, device="meta"), requires_grad=False)
        bags = Bags(torch.empty(6, 2, device="meta"), torch.empty(3, dtype=torch.int64, device="meta"))
        assert layer(bags).shape == (2, 8)
