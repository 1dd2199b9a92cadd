import numpy as np
import pytest
import torch
from naive import naive_ecf, random_bags
from scipy import integrate, stats

from phasenet import Bags, FourierLayer, PhaseLayer
from phasenet.nn.frequencies import median_bandwidth
from phasenet.nn.layers import phase
from phasenet.nn.noise import bag_noise, unit_noise


def test_layers_follow_equation_3(device):
    bags, fourier, phases = (
        random_bags([30, 1, 7], 2, device=device),
        FourierLayer(2, 5).to(device),
        PhaseLayer(2, 5).to(device),
    )
    torch.testing.assert_close(fourier(bags), naive_ecf(bags, fourier.frequencies).flatten(1) / 5**0.5)
    cf = naive_ecf(bags, phases.frequencies)
    torch.testing.assert_close(phases(bags), (cf / cf.norm(dim=-1, keepdim=True)).flatten(1) / 5**0.5)


def test_proposition_1_phase_discrepancy_is_two_minus_twice_the_inner_product():
    x, y = (torch.distributions.Exponential(rate).sample((50_000, 1)) for rate in (1.0, 3.0))
    first, second = PhaseLayer(1, 20_000)(Bags.from_list([x, y])).detach()
    exact, _ = integrate.quad(
        lambda w: abs(np.exp(1j * np.arctan(w)) - np.exp(1j * np.arctan(w / 3))) ** 2 * stats.norm.pdf(w), -9, 9
    )
    assert 2 - 2 * (first @ second).item() == pytest.approx(exact, rel=0.05)
    assert (first - second).square().sum().item() == pytest.approx(exact, rel=0.05)


def test_proposition_2_phase_kernel_is_positive_definite():
    features = PhaseLayer(2, 200)(random_bags(list(range(1, 30)), 2)).detach().double()
    gram = features @ features.T
    torch.testing.assert_close(gram.diagonal(), torch.ones(29).double(), rtol=0, atol=1e-5)
    assert torch.linalg.eigvalsh(gram).min() > 0


def test_fourier_inner_products_converge_to_the_gaussian_mean_embedding_kernel():
    bags = Bags.from_list([torch.randn(20, 3), torch.rand(9, 3) + 1, 2 * torch.randn(14, 3)])
    exact = torch.tensor([[torch.exp(-(torch.cdist(a, b) ** 2) / (2 * 1.5**2)).mean() for a in bags] for b in bags])
    few, many = (FourierLayer(3, m, bandwidth=1.5)(bags).detach() for m in (20, 100_000))
    assert (many @ many.T - exact).abs().max() < 0.004 < (few @ few.T - exact).abs().max()


@pytest.mark.parametrize("family", ["gaussian", "laplace", "cauchy"])
def test_phase_features_converge_to_the_clean_ones_and_fourier_features_do_not(family):
    def gap(layer, n):
        x = torch.distributions.Exponential(1.0).sample((8, n, 2))
        return (layer(x) - layer(x + unit_noise(family, x.shape))).norm(dim=1).mean().item()

    phases, fourier = PhaseLayer(2, 32, bandwidth=2.0), FourierLayer(2, 32, bandwidth=2.0)
    assert gap(phases, 100_000) < min(0.02, gap(phases, 1000) / 5)
    assert gap(fourier, 100_000) > max(0.1, 0.8 * gap(fourier, 1000))


def test_gradients_are_finite_at_zero_amplitude():
    zero = torch.zeros(1, 2, requires_grad=True)
    assert torch.autograd.grad(phase(zero).sum(), zero)[0].isfinite().all()
    layer, x = PhaseLayer(1, 1), torch.tensor([[[0.0], [torch.pi]]], requires_grad=True)
    torch.nn.init.ones_(layer.frequencies)
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(layer(x).sum(), (x, layer.frequencies)))


def test_median_heuristic_and_fixed_frequencies():
    layer = PhaseLayer.from_bags(50 * torch.randn(10, 500, 1), 5000, learnable=False)
    assert 1 / layer.frequencies.std().item() == pytest.approx(50 * stats.norm.ppf(0.75), rel=0.05)
    assert not layer.frequencies.requires_grad
    assert median_bandwidth(torch.ones(9, 2)) == 1
    assert median_bandwidth((torch.arange(100) < 5).float()[:, None]) == pytest.approx(0.5**0.5)


def test_output_takes_the_layers_dtype():
    bags = [np.random.default_rng(0).normal(size=(4, 2))]
    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        assert PhaseLayer(2, 3).to(dtype)(bags).dtype == dtype


@pytest.mark.parametrize("arguments", [(0, 4), (2, 0), (2, 4, 0.0), (2, 4, float("nan"))])
def test_bad_layer_arguments(arguments):
    with pytest.raises(ValueError, match=r"at least one|bandwidth"):
        PhaseLayer(*arguments)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("gaussian", stats.norm()),
        ("laplace", stats.laplace(scale=0.5**0.5)),
        ("student_t", stats.t(5, scale=0.6**0.5)),
        ("cauchy", stats.cauchy(scale=stats.norm.ppf(0.75))),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
    ],
)
def test_noise_families(family, law):
    assert stats.kstest(unit_noise(family, (200_000,)).numpy(), law.cdf).statistic < 0.005


def test_each_bag_and_feature_draws_its_own_noise_variance():
    bags = Bags.from_dense(torch.zeros(500, 2000, 2))
    variances = bag_noise(bags, torch.tensor([1.0, 9.0])).view(500, 2000, 2).var(1) / torch.tensor([1, 9])
    assert stats.kstest(variances.flatten().numpy(), "uniform").statistic < 0.06
    assert abs(np.corrcoef(variances.T)[0, 1]) < 0.15


def test_layers_take_nested_tensors_and_name_a_wrong_width():
    layer, bags = PhaseLayer(3, 8), [torch.randn(4, 3), torch.randn(9, 3)]
    assert layer(torch.nested.nested_tensor(bags, layout=torch.jagged)).equal(layer(bags))
    with pytest.raises(ValueError, match="takes 3 features, but the bags have 2"):
        layer(torch.randn(4, 10, 2))


def test_a_large_batch_gives_what_its_parts_do():
    layer, x = PhaseLayer(2, 512), torch.randn(600, 20, 2) * 0.3
    whole, parts = layer(x), torch.cat([layer(part) for part in x.split(100)])
    torch.testing.assert_close(whole, parts)
    torch.testing.assert_close(*(torch.autograd.grad(out.mean(), layer.frequencies) for out in (whole, parts)))
