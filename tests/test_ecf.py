import errno
import importlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from naive import AWKWARD, check_backend, naive_ecf, naive_ecgf, random_bags

from phasenet import Bags, CumulantLayer, PhaseLayer, ecf, ecgf
from phasenet.ops import kernels
from phasenet.ops.kernels import reference
from phasenet.ops.kernels.chunks import chunk_length
from phasenet.system.threads import run_tasks


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def value_and_gradients(bags, w):
    x, w = bags.points.detach().requires_grad_(), w.detach().requires_grad_()
    value = ecf(bags.with_points(x), w)
    return value.detach(), *torch.autograd.grad(value.sin().sum(), (x, w))


def same(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(("sizes", "d", "m"), [*AWKWARD, ([3000, 1, 5000, 17] * 3, 7, 300), ([2, 9], 300, 1100)])
def test_compiled_kernel_matches_float64(device, sizes, d, m):
    backend = kernels.select(torch.device(device), torch.float32, d)
    assert backend is not reference
    check_backend(backend, sizes, d, m, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("sizes", "d", "m"), [*AWKWARD, ([600, 1, 1000, 447], 2, 512)])
def test_reference_matches_float64(device, dtype, sizes, d, m):
    check_backend(reference, sizes, d, m, device, dtype)


def test_random_sizes_about_the_chunk_length(device):
    rng = np.random.default_rng(0)
    for _ in range(20):
        sizes = np.maximum(1, rng.integers(0, 4, 6) * 1024 + rng.integers(-2, 3, 6)).tolist()
        check_backend(kernels.select(torch.device(device), torch.float32, 2), sizes, 2, 90, device)


@pytest.mark.parametrize("operation", [ecf, ecgf])
def test_first_and_second_derivatives_match_finite_differences(operation):
    bags = random_bags([3, 1, 4], 2, dtype=torch.float64)
    inputs = bags.points.requires_grad_(), torch.randn(3, 2, dtype=torch.float64, requires_grad=True)
    for own in inputs, (*inputs, (torch.rand(8, dtype=torch.float64) + 0.1).requires_grad_()):
        for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
            assert check(lambda x, w, weights=None: operation(bags.with_points(x).with_weights(weights), w), own)


@pytest.mark.parametrize("operation", [ecf, ecgf])
@pytest.mark.parametrize("unit", [1.0, 1e-60, 1e60])
def test_a_weight_counts_repeats(device, operation, unit):
    x, counts, w = torch.randn(3, 50, 2, device=device), torch.randint(4, (3, 50), device=device), torch.randn(9, 2)
    x[counts == 0] = 1e20
    repeated = [bag.repeat_interleave(own, 0) for bag, own in zip(x, counts, strict=True)]
    weighted = Bags.from_dense(x, weights=unit * counts.double())
    torch.testing.assert_close(operation(weighted, w.to(device)), operation(repeated, w.to(device)))


@pytest.mark.parametrize(("operation", "naive"), [(ecf, naive_ecf), (ecgf, naive_ecgf)])
def test_attention_gets_its_gradient_also_when_compiled(device, operation, naive):
    bags, w = random_bags([70, 1, 1500], 8, device=device), torch.randn(40, 8, device=device)
    query = torch.randn(8, device=device, requires_grad=True)

    def loss(function):
        return function(bags.with_weights((bags.points @ query).sigmoid()), w).sin().sum()

    expected = torch.autograd.grad(loss(naive), query)
    for run in loss, torch.compile(loss, fullgraph=True, backend="aot_eager"):
        torch.testing.assert_close(torch.autograd.grad(run(operation), query), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("distribution", "closed_form"),
    [
        (torch.distributions.Normal(1.0, 2.0), lambda w: torch.exp(1j * w - 2 * w**2)),
        (torch.distributions.Exponential(2.0), lambda w: 2 / (2 - 1j * w)),
        (torch.distributions.Cauchy(0.5, 1.0), lambda w: torch.exp(0.5j * w - w.abs())),
        (torch.distributions.Uniform(-1.0, 1.0), lambda w: torch.sinc(w / torch.pi) + 0j),
    ],
)
def test_closed_forms(device, distribution, closed_form):
    w = torch.linspace(-4, 4, 17)
    found = ecf(distribution.sample((1, 400_000, 1)).to(device), w[:, None].to(device))
    torch.testing.assert_close(torch.view_as_complex(found[0].cpu()), closed_form(w), rtol=0, atol=6e-3)


def test_cumulants_of_a_gaussian(device):
    t = torch.linspace(-1, 1, 9)
    found = ecgf((1 + 1.5 * torch.randn(1, 1_000_000, 1)).to(device), t[:, None].to(device))
    torch.testing.assert_close(found[0].cpu(), t + (1.5 * t) ** 2 / 2, rtol=0, atol=1e-2)


@pytest.mark.parametrize("size", [1e2, 1e8, 1e30])
def test_cumulants_never_overflow(device, size):
    bags, t = random_bags([3000, 1, 70], 3, device=device), torch.randn(40, 3, device=device, requires_grad=True)
    bags = bags.with_points(size * bags.points)
    found, expected = ecgf(bags, t), naive_ecgf(bags.to(torch.float64), t.double())
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=1e-5 * size)
    torch.testing.assert_close(
        *(torch.autograd.grad(own.sum(), t) for own in (found, expected)), rtol=0, atol=1e-2 * size
    )


def test_the_cumulant_layer_lies_between_the_mean_and_the_peak_and_compiles(device):
    x = torch.randn(5, 200, 3, device=device)
    for length, summary in (0.01, torch.mean), (1000, torch.amax):
        layer = CumulantLayer(3, 7, length).to(device)
        torch.testing.assert_close(layer(x), summary(x @ layer.directions.T / length, 1), rtol=0, atol=0.01)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), layer.directions) for f in (compiled, layer)))


def test_ten_million_points_in_one_bag(device):
    few = torch.tensor([[0.1], [0.11], [-0.3], [0.2], [0.15]])  # near-constant terms are a running sum's worst case
    w = torch.tensor([[0.0], [0.01], [1.0], [7.0]])
    found = value_and_gradients(Bags.from_list([few.repeat(2_000_000, 1).to(device)]), w.to(device))
    expected = value_and_gradients(Bags.from_list([few.double()]), w.double())
    for part in (0, 2):
        torch.testing.assert_close(found[part].cpu().double(), expected[part], rtol=0, atol=1e-5)


def test_spare_buffer_is_bounded():
    assert all(n // chunk_length(n) <= 4096 for n in (1, 10**6, 2**22, 10**7, 10**10))


def test_results_repeat_exactly_on_any_number_of_threads(device, threads):
    bags, w = random_bags([30_000, 5, 2_000] * 3, 4, device=device), torch.randn(100, 4, device=device)
    first = value_and_gradients(bags, w)
    for count in (1, 2, 5):
        threads(count)
        assert same(first, value_and_gradients(bags, w))
        assert torch.get_num_threads() == count


@pytest.mark.parametrize("count", [1, 2])
def test_pool_uses_as_many_threads_as_torch(threads, count):
    threads(count)
    seen, meeting = set(), threading.Barrier(count, timeout=30)
    run_tasks(lambda _: (seen.add(threading.get_ident()), meeting.wait()), 8)
    assert len(seen) == count


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may have only the pool")
def test_large_jobs_run_on_torchs_own_threads(threads):
    threads(2)
    seen, meeting = set(), threading.Barrier(2, timeout=30)
    run_tasks(lambda _: (seen.add(threading.current_thread().name), meeting.wait()), 8)
    assert len(seen) == 2 and not any(name.startswith("phasenet") for name in seen)


def test_the_kernel_cache_follows_every_source_and_survives_its_disk(tmp_path, monkeypatch):
    from numba.core.caching import IndexDataCacheFile

    from phasenet.ops.kernels import jit

    (source := tmp_path / "double.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)

    def is_cached():
        compiled = jit.kernel(importlib.import_module(source.stem).double)
        assert compiled(2) == 4
        return bool(compiled.stats.cache_hits)

    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    assert [is_cached(), is_cached()] == [False, True]
    monkeypatch.setattr(jit, "_SOURCES", "after an edit to simd.py")
    assert [is_cached(), is_cached()] == [False, True]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(b"")
    assert [is_cached(), is_cached()] == [False, True]
    monkeypatch.setattr(jit, "_SOURCES", "after another")
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [is_cached(), is_cached()] == [False, False]


def test_a_failed_task_is_raised(threads):
    threads(2)
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda number: 1 / (number - 5), 8)


def test_two_threads_at_once(device):
    jobs = [(random_bags([20_000, 300], 3, device=device), torch.randn(128, 3, device=device)) for _ in range(8)]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda job: value_and_gradients(*job), jobs))
    assert all(same(found, value_and_gradients(*job)) for found, job in zip(together, jobs, strict=True))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_data_loader_worker():
    bags, w = random_bags([30_000], 1), torch.randn(128, 1)
    expected = ecf(bags, w)  # starts the parent's threads

    def in_worker(_):
        torch.set_num_threads(2)
        return ecf(bags, w)

    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60, "collate_fn": in_worker}
    assert same(list(torch.utils.data.DataLoader([0, 1], **options)), [expected] * 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_autocast_keeps_full_precision(device, dtype):
    bags, w = random_bags([50, 3], 4, device=device, dtype=dtype), torch.randn(9, 4, device=device)
    with torch.autocast(device, torch.bfloat16):
        found = value_and_gradients(bags, w)
        assert ecf(bags.to(torch.bfloat16), w.bfloat16()).dtype == torch.float32
    assert found[0].dtype == dtype and same(found, value_and_gradients(bags, w))


@pytest.mark.parametrize("name", ["ecf", "tilted"])
def test_operator_is_registered_correctly(device, name):
    bags = random_bags([4, 2], 3, device=device)
    inputs = bags.points.requires_grad_(), bags.offsets, torch.randn(5, 3, device=device, requires_grad=True)
    assert set(torch.library.opcheck(getattr(torch.ops.phasenet, name).default, inputs).values()) == {"SUCCESS"}


def test_compiles_as_one_graph_inside_a_users_module(device):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), PhaseLayer(4, 8), torch.nn.Linear(16, 1)).to(device)
    compiled = torch.compile(model, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    for shape in ((5, 20, 3), (7, 9, 3)):
        x = torch.randn(shape, device=device)
        found, expected = (torch.autograd.grad(f(x).sum(), list(model.parameters())) for f in (compiled, model))
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
    bags = random_bags([3, 8], 4, device=device)
    torch.testing.assert_close(torch.compile(model[1], fullgraph=True, backend="aot_eager")(bags), model[1](bags))


def test_strided_input():
    x, w = torch.randn(3, 40, 2).permute(2, 1, 0), torch.randn(3, 6).T
    torch.testing.assert_close(ecf(x, w), naive_ecf(x, w), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("frequencies", "message"),
    [
        (torch.ones(4, 3), r"shape \(m, 2\)"),
        (torch.ones(2), r"shape \(m, 2\)"),
        (torch.ones(0, 2), "m ≥ 1"),
        (torch.full((4, 2), torch.nan), "non-finite"),
        (torch.ones(4, 2, device="meta"), "on meta"),
    ],
)
def test_bad_frequencies(frequencies, message):
    with pytest.raises(ValueError, match=message):
        ecf(torch.ones(1, 3, 2), frequencies)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_light_import_and_bounded_memory():
    script = """
import sys, torch, phasenet
from phasenet import *
assert not {"lightning", "hydra", "matplotlib", "numba", "triton", "torch._dynamo"} & set(sys.modules)
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
x, w = torch.randn(1, 500_000, 1), torch.randn(1024, 1, requires_grad=True)
both = lambda x: (ecf(x, w).sum() + ecgf(x, w).sum()).backward()
both(x[:, :9])
before = peak()
both(x)
print(peak() - before)
"""
    kilobytes = int(subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE).stdout)
    assert kilobytes < 50_000  # the matrix of angles would be 2,000,000
