"""Both operations as one would write them down, and a check of a back end against that."""

import torch

from phasenet import Bags
from phasenet.ops.bags import as_bags

# sizes, d, m: on both sides of every tile, chunk and tensor-core boundary
AWKWARD = [
    ([1], 1, 1),
    ([1, 1, 1], 2, 3),
    ([5, 1, 64, 65, 3], 3, 33),
    ([1025, 2, 1024, 2100, 7], 1, 5),
    ([3, 1021, 2049, 1], 5, 17),
    ([31, 33, 2], 16, 65),
    ([9, 70], 17, 31),
    ([40, 3], 67, 20),
]


def _weighted(bags):
    """Yield each bag's points that have any weight, and their shares of it."""
    bags = as_bags(bags)
    weights = torch.ones_like(bags.points[:, 0]) if bags.weights is None else bags.weights
    for bag, own in zip(bags, weights.split(bags.sizes.tolist()), strict=True):
        yield bag[own > 0], own[own > 0, None] / own.sum()


def naive_ecf(bags, frequencies):
    return torch.stack(
        [torch.view_as_real((w * torch.exp(1j * (x @ frequencies.T))).sum(0)) for x, w in _weighted(bags)]
    )


def naive_ecgf(bags, directions):
    return torch.stack([(x @ directions.T + w.log()).logsumexp(0) for x, w in _weighted(bags)])


def naive_tilted(bags, directions):
    peaks = torch.stack([(x @ directions.T).amax(0) for x, _ in _weighted(bags)]).detach()
    return torch.stack([peaks, (naive_ecgf(bags, directions) - peaks).exp()], -1)


def random_bags(sizes, d, **options):
    return Bags.from_sizes(torch.randn(sum(sizes), d, **options), sizes)


def check_backend(backend, sizes, d, m, device="cpu", dtype=torch.float32):
    bags = random_bags(sizes, d, dtype=dtype)
    weights = torch.randn(sum(sizes), dtype=torch.float64).relu()
    weights[: sizes[0]] = 0  # and so in whole chunks of it
    weights[bags.offsets[1:] - 1] = 0.5
    for tilted in (False, True):
        for own in (bags, bags.with_weights(weights)):
            _check(backend, own, sizes, d, m, device, dtype, tilted)


def _check(backend, bags, sizes, d, m, device, dtype, tilted):
    w, grad = torch.randn(m, d, dtype=dtype) * 3 / d**0.5, torch.randn(len(sizes), m, 2, dtype=dtype)
    leaves = bags.points.double().requires_grad_(), w.double().requires_grad_()
    value = (naive_tilted if tilted else naive_ecf)(bags.with_points(leaves[0]), leaves[1])
    expected = value, *torch.autograd.grad(value, leaves, grad.double())

    inputs = [tensor.detach().to(device) for tensor in (bags.points, bags.offsets, w)]
    inputs.append(None if bags.weights is None else bags.shares(dtype).to(device))
    pairs, grad = backend.forward(*inputs, tilted), grad.to(device)
    if tilted:
        grad[..., 0] = pairs[..., 0]
    found = pairs, *backend.backward(grad, *inputs, True, True, tilted)
    tolerance = 1e-5 if dtype == torch.float32 else 1e-12
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == dtype and ours.is_contiguous()
        torch.testing.assert_close(
            ours.cpu().double(), theirs, rtol=0, atol=tolerance * max(1, theirs.abs().max().item())
        )
    for wanted in (0, 1):
        alone = backend.backward(grad, *inputs, wanted == 0, wanted == 1, tilted)
        assert torch.equal(alone[wanted], found[1 + wanted]) and alone[1 - wanted].shape == (0, d)
