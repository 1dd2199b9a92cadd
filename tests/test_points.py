"""The compiled passes over points, beside their formulas."""

import numpy as np
import pytest
import torch
from scipy import stats

from phasenet import Bags
from phasenet.nn.scaler import Scaler
from phasenet.ops.kernels.normal import PAIRS, standard_normal
from phasenet.ops.kernels.points import scale_bags
from phasenet.ops.moments import bag_moments

SHAPES = [(1, 1), (7, 3), (70_001, 2), (9001, 17), (500, 300)]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16])
@pytest.mark.parametrize(("n", "d"), SHAPES)
def test_standardising(device, n, d, dtype):
    points = (13.8 + torch.randn(d, n, dtype=torch.float64)).mul(torch.randn(d, n).sign()).to(dtype).T
    points[0, 0] = torch.finfo(dtype).max
    encoder = Scaler((torch.arange(d) % 2 == 1).tolist())
    encoder.centre.normal_(13.8), encoder.gain.uniform_(1, 1000)
    raw = points.double().numpy()
    expected = (
        np.where(encoder.absolute, np.abs(raw), raw).clip(max=1e40) - encoder.centre.numpy()
    ) * encoder.gain.numpy()
    for given in (points, points.clone().requires_grad_()):
        found = encoder.to(device).standardise(given)
        assert found.requires_grad == given.requires_grad
        assert np.array_equal(found.numpy(force=True), expected.clip(-1e30, 1e30).astype(np.float32))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_standardising_can_be_traced_and_differentiated_forwards():
    encoder, x = Scaler.of(np.array([1.0, 2.0]), np.array([0.5, 4.0]), torch.device("cpu")), torch.randn(5, 2)
    traced = torch.jit.trace(lambda points: encoder.standardise(points), torch.zeros(5, 2))
    assert traced(x).equal(encoder.standardise(x))
    assert torch.func.jvp(encoder.standardise, (x,), (torch.ones(5, 2),))[1].tolist() == [[2, 0.25]] * 5
    with pytest.raises(RuntimeError, match="size"):
        encoder.standardise(torch.ones(4, 3))


@pytest.mark.parametrize(("n", "d"), SHAPES)
def test_each_bags_moments_and_factors(n, d):
    index = np.unique(np.random.default_rng(0).integers(40, size=n), return_inverse=True)[1]
    bags = Bags.from_index(13.8 + 4e-5 * torch.randn(n, d, dtype=torch.float64), index)
    means, variances, *_ = bag_moments(bags)
    np.testing.assert_allclose(means, [bag.numpy().mean(0) for bag in bags], rtol=1e-12)
    np.testing.assert_allclose(variances, [bag.numpy().var(0) for bag in bags], rtol=1e-8)
    weighted = bags.with_points(torch.rand(n, d, dtype=torch.float64)).with_weights(torch.rand(n) + 0.1)
    traced = weighted.with_points(weighted.points.clone().requires_grad_())  # which takes plain PyTorch
    torch.testing.assert_close(bag_moments(weighted), bag_moments(traced))
    expected = bags.points * bags.per_point(means)
    assert scale_bags(bags.points, bags.offsets, means).equal(expected)


def test_normal_numbers_are_box_muller_on_splitmix():
    # The first outputs of the reference SplitMix64 from the seed 1234567.
    bits = np.array([6457827717110365317, 3203168211198807973, 9817491932198370423], np.uint64)
    radius = np.sqrt(-2 * np.log(((bits >> np.uint64(33)) + 0.5) / 2**31))
    angle = 2 * np.pi * bits.astype(np.uint32) / 2**32
    found = standard_normal(2 * PAIRS, 1234567).view(2, -1)[:, :3]
    np.testing.assert_allclose(found, [radius * np.cos(angle), radius * np.sin(angle)], atol=1e-5)


def test_normal_numbers_have_the_right_tails_and_no_memory():
    values = standard_normal(4_000_001, 0).double().numpy()
    assert np.array_equal(values[:1000], standard_normal(1000, 0))  # however the work is split
    counts = np.histogram(values, edges := np.r_[-np.inf, np.linspace(-4.5, 4.5, 91), np.inf])[0]
    assert stats.chisquare(counts, len(values) * np.diff(stats.norm.cdf(edges))).pvalue > 0.001
    others = [np.roll(values, lag) for lag in (1, 2, PAIRS, 2 * PAIRS)] + [standard_normal(len(values), 1).numpy()]
    for other in others:
        for power in (1, 2):
            assert abs(np.corrcoef(values**power, other**power)[0, 1]) < 4 / len(values) ** 0.5
