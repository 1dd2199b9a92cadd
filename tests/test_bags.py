import numpy as np
import pytest
import torch

from phasenet import Bags


def contents(bags):
    return [bag.tolist() for bag in bags]


@pytest.mark.parametrize("seed", range(10))
def test_constructors_and_selections_agree_with_lists(device, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, rng.integers(2, 8))
    arrays = [rng.normal(size=(n, 2)) for n in sizes]
    bags = Bags.from_list(arrays).to(device)
    assert contents(bags) == contents(arrays) and bags.sizes.tolist() == sizes.tolist()

    index = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    scattered = np.empty((len(index), 2))
    scattered[np.argsort(index, kind="stable")] = np.concatenate(arrays)
    assert contents(Bags.from_index(torch.tensor(scattered, device=device), index)) == contents(arrays)

    mask = np.arange(6) < sizes[:, None]
    padded = np.full((len(sizes), 6, 2), np.nan)
    padded[mask] = np.concatenate(arrays)
    assert contents(Bags.from_dense(torch.tensor(padded, device=device), mask)) == contents(arrays)

    picks = rng.integers(-len(sizes), len(sizes), 5)
    assert contents(bags[picks]) == contents(bags[torch.tensor(picks)]) == contents(arrays[i] for i in picks)
    assert contents(bags[sizes == sizes[0]]) == contents(a for a in arrays if len(a) == sizes[0])
    for part in (slice(1, None), slice(None, None, -1), slice(None, -1, 2)):
        assert contents(bags[part]) == contents(arrays[part])
    assert bags[-1].tolist() == arrays[-1].tolist()
    assert [bag for block in bags.blocks(3) for bag in contents(block)] == contents(arrays)


def test_awkward_arrays_keep_their_values():
    frozen = np.broadcast_to(np.float32(2), (1, 1))
    arrays = [np.array([[1.5], [2.5]])[::-1], frozen, np.array([[2**40 + 1]]), np.array([[3.0]], ">f4"), [[True]]]
    for kind in (lambda bag: bag, np.asarray):
        assert Bags.from_list(map(kind, arrays)).points.flatten().tolist() == [2.5, 1.5, 2, 2**40 + 1, 3, 1]
    tensors = [torch.tensor([[2**40 + 1]]), torch.tensor([[0.5]])]
    assert Bags.from_list(tensors).points.flatten().tolist() == [2**40 + 1, 0.5]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Bags.from_list([]), "no bags"),
        (lambda: Bags.from_list([np.ones((2, 3)), np.ones((0, 3))]), "bag 1 is empty"),
        (lambda: Bags.from_list([np.ones((2, 3)), np.ones((2, 4))]), "bag 1 has 4 features"),
        (lambda: Bags.from_list([np.ones(3)]), "reshape"),
        (lambda: Bags.from_list([[[1.0]], [[2.0], [np.inf]]]), r"bag 1 has a non-finite value \(inf\) at point 1"),
        (lambda: Bags.from_list([[["a"]]]), "real numbers"),
        (lambda: Bags.from_list([np.ones((1, 1), complex)]), "real numbers"),
        (lambda: Bags.from_list([np.ma.masked_equal([[1.0], [-9999.0]], -9999)]), "masked"),
        (lambda: Bags.from_dense(torch.ones(3, 2)), r"\(bags, points, features\)"),
        (lambda: Bags.from_dense(torch.ones(3, 0, 2)), "empty"),
        (lambda: Bags.from_dense(torch.full((1, 1, 1), torch.nan)), "non-finite"),
        (lambda: Bags.from_dense(torch.ones(2, 1, 1), [[True], [False]]), "bag 1 is empty"),
        (lambda: Bags.from_dense(torch.ones(2, 1, 1), [[1], [0.5]]), "only true and false"),
        (lambda: Bags.from_dense(torch.ones(2, 1, 1), [True, True]), "mask must have shape"),
        (lambda: Bags.from_index(torch.ones(3, 1), [0, 2, 2]), "bag 1 is empty"),
        (lambda: Bags.from_index(torch.ones(2, 1), [0, 10**12]), "np.unique"),
        (lambda: Bags.from_index(torch.ones(2, 1), [0.0, 0.5]), "integers"),
        (lambda: Bags.from_index(torch.ones(2, 1), [0]), "1 entries"),
        (lambda: Bags.from_sizes(torch.ones(2, 1), [3]), "add up to 3"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_weights_follow_their_points():
    x, weights = torch.randn(3, 4, 1), torch.rand(3, 4)
    index, order = torch.arange(12) // 4, torch.arange(12).view(3, 4).T.flatten()
    for bags in (
        Bags.from_dense(x, weights=weights),
        Bags.from_dense(x, torch.ones(3, 4), weights),
        Bags.from_list(x, weights=weights.tolist()),
        Bags.from_sizes(x.view(12, 1), [4] * 3, weights.flatten()),
        Bags.from_index(x.view(12, 1)[order], index[order], weights.flatten()[order]),
    ):
        assert torch.equal(bags[[2, 0]].weights.float(), weights[[2, 0]].flatten())
        torch.testing.assert_close(
            bags[1:].to(torch.float64).means()[:, 0].float(), ((x[..., 0] * weights).sum(1) / weights.sum(1))[1:]
        )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([[1], [1, -1]], "weight of bag 1 at point 1 is -1"),
        ([[1], [np.nan, 1]], "weight of bag 1 at point 0 is nan"),
        ([[np.inf], [1, 1]], "weight of bag 0 at point 0 is inf"),
        ([[1], [0, 0]], "weights of bag 1 add up to 0"),
        ([[1, 1], [1]], r"bag 0's weights must have shape \(1,\)"),
        ([[1]], "2 bags, but weights for 1"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        Bags.from_list([np.ones((1, 2)), np.ones((2, 2))], weights=weights)
