"""``ecf`` and ``ecgf`` beside eager, blocked eager and compiled PyTorch, and KeOps."""

import argparse
import importlib.util
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from timing import print_header, print_row, race
from torch import Tensor

from phasenet import Bags, ecf, ecgf

# bags, mean points in a bag, d, m
SHAPES = {
    "cpu": [
        (32, 100, 16, 128), (2000, 100, 1, 512), (3000, 9, 2, 256), (100, 2000, 5, 256), (500, 300, 8, 200),
        (640, 100, 16, 512), (300, 250, 32, 256), (64, 1000, 64, 512),
    ],
    "cuda": [
        (640, 100, 16, 512), (20000, 200, 1, 512), (200000, 9, 2, 256), (2000, 2000, 5, 256), (20000, 100, 16, 512),
        (1000, 1000, 64, 512),
    ],
}  # fmt: skip


def dense(x: Tensor, w: Tensor) -> Tensor:
    angles = x @ w.T
    return torch.stack((angles.cos().mean(1), angles.sin().mean(1)), -1)


def dense_cumulants(x: Tensor, w: Tensor) -> Tensor:
    return (x @ w.T).logsumexp(1) - math.log(x.shape[1])


def padded(x: Tensor, weights: Tensor, w: Tensor) -> Tensor:
    angles = x @ w.T
    return torch.stack(((angles.cos() * weights).sum(1), (angles.sin() * weights).sum(1)), -1)


def packed(x: Tensor, index: Tensor, sizes: Tensor, w: Tensor) -> Tensor:
    angles = x @ w.T
    zeros = x.new_zeros(len(sizes), len(w))
    sums = zeros.index_add(0, index, angles.cos()), zeros.index_add(0, index, angles.sin())
    return torch.stack(sums, -1) / sizes[:, None, None]


def peers(
    bags: Bags, m: int, ragged: bool, compiled: bool, plain: Callable
) -> dict[str, list[Callable[[Tensor], Tensor]]]:
    """Return each peer as the functions of ω that compute its blocks of bags. Indexing and padding are not timed."""

    def eager(part: Bags, wrap: Callable = lambda function: function) -> Callable[[Tensor], Tensor]:
        if ragged:
            return partial(wrap(packed), part.points, torch.repeat_interleave(part.sizes), part.sizes)
        return partial(wrap(plain), part.points.view(len(part), -1, part.num_features))

    found = {"eager": [eager(bags)]}
    if compiled:
        torch.compiler.reset()
        found["compile"] = [eager(bags, torch.compile)]
    if bags.points.is_cpu:
        for pairs in (2**18, 2**20):
            step = max(1, pairs * len(bags) // (len(bags.points) * m))
            found[f"blocked {pairs}"] = [eager(part) for part in bags.blocks(step)]
    if ragged and compiled:
        x = torch.nn.utils.rnn.pad_sequence(list(bags), batch_first=True)
        sizes = bags.sizes[:, None]
        weights = (torch.arange(x.shape[1], device=x.device) < sizes) / sizes
        found["compile padded"] = [partial(torch.compile(padded), x, weights[..., None])]
    return found


def run(blocks: list[Callable[[Tensor], Tensor]], w: Tensor, grad: Tensor | None) -> Tensor:
    """Return φ or, given its gradient, that of ω. A block is differentiated at once, while it is still in cache."""
    if grad is None:
        with torch.no_grad():
            return blocks[0](w) if len(blocks) == 1 else torch.cat([block(w) for block in blocks])
    w.grad, done = None, 0
    for block in blocks:
        out = block(w)
        out.backward(grad[done : done + len(out)])
        done += len(out)
    return w.grad


def keops(x: Tensor, w: Tensor) -> Tensor:
    from pykeops.torch import LazyTensor

    angles = LazyTensor(x[:, :, None]) | LazyTensor(w[None, None])
    return angles.cos().concat(angles.sin()).sum(1) / x.shape[1]


def has_keops(device: str) -> bool:
    return device == "cuda" and importlib.util.find_spec("pykeops") is not None


def measure(
    shape: tuple[int, ...], ragged: bool, device: str, compiled: bool = True, ours: Callable = ecf
) -> list[dict[str, float]]:
    """Return each contestant's seconds for the forward pass, and for both passes, having checked our values."""
    (count, n, d, m), rng = shape, np.random.default_rng(0)
    sizes = np.full(count, n)
    if ragged:  # from one point to twice the mean, with the same total
        spread = rng.integers(0, n, count // 2)
        sizes = rng.permutation(sizes + np.concatenate([spread, -spread]))
    bags = Bags.from_sizes(torch.randn(count * n, d, device=device), sizes)
    w = (torch.randn(m, d, device=device) / d**0.5).requires_grad_()
    plain, times = dense if ours is ecf else dense_cumulants, []
    contestants = {"ecf": [partial(ours, bags)], **peers(bags, m, ragged, compiled, plain)}
    if has_keops(device) and not ragged and ours is ecf:
        contestants["KeOps"] = [partial(keops, bags.points.view(count, n, d))]
    for grad in (None, torch.randn_like(ours(bags, w))):
        expected = run(contestants["eager"], w, grad)
        for name in {"ecf", "KeOps"} & set(contestants):
            assert (run(contestants[name], w, grad) - expected).norm() < 1e-4 * expected.norm(), f"{name} is wrong"
        times.append(race({name: partial(run, blocks, w, grad) for name, blocks in contestants.items()}))
    return times


def weights_cost(operation: Callable, count: int, n: int, d: int, m: int, device: str) -> str:
    """Return the time with weights over that without, forward and with the backward pass."""
    bags, w = Bags.from_dense(torch.randn(count, n, d, device=device)), torch.randn(m, d, device=device) / d**0.5
    both, ratios = [bags, bags.with_weights(torch.rand(count * n))], []
    for grad in (None, torch.randn_like(operation(bags, w.requires_grad_()))):
        runners = {str(i): partial(run, [partial(operation, own)], w, grad) for i, own in enumerate(both)}
        plain, weighted = race(runners, 0.6, 6).values()
        ratios.append(f"{weighted / plain:.2f}")
    return ", ".join(ratios)


def main(arguments: argparse.Namespace) -> None:
    device, extra = arguments.device, []
    if device == "cuda":
        from benchmarks.sine_rate import pairs_per_second

        print(f"\nThe sine-only kernel computes {(ceiling := pairs_per_second()):.3g} pairs a second.")
        extra = ["forward, share of the sine rate", "both, ratio to KeOps"]
    steps = [
        f"{step} {column}" for step in ("forward:", "with backward:") for column in ("ms", "best PyTorch", "ratio")
    ]
    print_header("bags × points, d, m", "sizes", *steps, *extra)
    for count, n, d, m in SHAPES[device]:
        for ragged in (False, True):
            row: list[object] = [f"{count} × {n}, {d}, {m}", "ragged" if ragged else "dense"]
            own = []
            for times in measure((count, n, d, m), ragged, device):
                own.append(times.pop("ecf"))
                other, best = times.pop("KeOps", None), min(times, key=times.__getitem__)
                row += [own[-1] * 1e3, best.split()[0], times[best] / own[-1]]
            if device == "cuda":
                row += [f"{count * n * m / own[0] / ceiling:.0%}", other / own[1] if other else ""]
            print_row(row)
    weighted = [f"weighted `{name}`, over unweighted" for name in ("ecf", "ecgf")]
    print_header("bags × points, d, m", "`ecgf` with backward: ms", "best PyTorch", "ratio", *weighted)
    for count, n, d, m in SHAPES[device]:
        times = measure((count, n, d, m), False, device, ours=ecgf)[1]
        seconds, best = times.pop("ecf"), min(times, key=times.__getitem__)
        costs = (weights_cost(operation, count, n, d, m, device) for operation in (ecf, ecgf))
        print_row([f"{count} × {n}, {d}, {m}", seconds * 1e3, best.split()[0], times[best] / seconds, *costs])
