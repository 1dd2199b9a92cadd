import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import signal, stats

from phasenet.errors import InputError
from phasenet.tables.writer import write_table
from phasenet.twosample import (
    compare,
    embedding,
    fourier_test,
    me_test,
    mmd,
    paired_mmd,
    pairwise_distances,
    phase_discrepancy,
    phase_test,
    phd,
    phd_test,
    sme_test,
)
from phasenet.twosample.dependence import serial_dependence
from phasenet.twosample.resampling import draw_members

TESTS = [phase_test, fourier_test, me_test, sme_test, phd_test]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def chi2(rng, n, k=4, d=3):
    return rng.chisquare(k, (n, d)) / k


def series(rng, n, rho, d=2):
    return signal.lfilter([1], [1, -rho], rng.exponential(size=(n + 100, d)), axis=0)[100:]


def grouped(rng, count):
    labels = np.repeat(np.arange(count), rng.integers(5, 30, count))
    return chi2(rng, count)[labels] + chi2(rng, len(labels)), labels


def assert_level(run, runs=200, most=0.8):
    """Rejections are within the 99.9% range. p-values may lean high, but are not piled up at 1."""
    pvalues = np.array([run().pvalue for _ in range(runs)])
    assert (pvalues <= 0.05).sum() <= stats.binom.ppf(0.999, runs, 0.05) and 0.42 < pvalues.mean() < most


@pytest.mark.parametrize(
    ("test", "rows", "d", "noise"),
    [
        (phase_test, (20, 20), 3, stats.norm(0, 1.2)),
        (phase_test, (50, 2000), 1, stats.cauchy()),
        (phase_test, (250, 250), 10, stats.uniform(-2, 4)),
        (phase_test, (1500, 500), 2, stats.laplace()),
        (phase_test, (2000, 40), 3, stats.norm(0, 0.3)),
        (fourier_test, (2000, 15), 1, stats.norm(0, 1e-30)),
        (fourier_test, (150, 400), 2, stats.norm(0, 1e-30)),
        (me_test, (20, 20), 3, stats.norm(0, 1e-30)),
        (sme_test, (100, 100), 3, stats.t(5)),
        (phd_test, (30, 60), 2, stats.norm(0, 1e-30)),
    ],
)
def test_level_on_sorted_rows(rng, test, rows, d, noise):
    def run():
        x, y = chi2(rng, rows[0], d=d), chi2(rng, rows[1], d=d) + noise.rvs((rows[1], d), random_state=rng)
        return test(x[x[:, 0].argsort()], y[y[:, 0].argsort()], n_resamples=99, rng=rng)

    # A far larger and noisier sample's scatter is overstated most.
    assert_level(run, 100 if test in (me_test, sme_test) else 200, 0.95 if rows == (50, 2000) else 0.8)


def test_phd_test_on_cells_keeps_its_statistic_level_and_power(rng, monkeypatch):
    x, y = chi2(rng, 203), chi2(rng, 311, k=1)
    by_rows = phd_test(x, y, rng=0)
    monkeypatch.setattr(phd, "MOST_CELLS", 64)
    monkeypatch.setattr(phd, "FEWEST_CELLS", 8)
    by_cells = phd_test(x, y, rng=0)
    assert by_cells.statistic == pytest.approx(by_rows.statistic, rel=1e-4) and by_cells.pvalue == 0.001
    sorted_rows = partial(np.sort, axis=0)
    assert_level(
        lambda: phd_test(sorted_rows(chi2(rng, 203, d=1)), sorted_rows(chi2(rng, 311, d=1)), n_resamples=99, rng=rng),
        200,
    )


def test_level_when_sorted_rows_are_dealt_as_they_stream_by(rng, monkeypatch):
    monkeypatch.setattr("phasenet.twosample.samples.BLOCK_VALUES", 400)
    assert_level(
        lambda: phase_test(np.sort(chi2(rng, 300, d=1), 0), np.sort(chi2(rng, 450, d=1), 0), n_resamples=99, rng=rng)
    )


def test_level_with_blocks_and_groups(rng):
    def with_groups():
        (x, first), (y, second) = grouped(rng, 25), grouped(rng, 40)
        return phase_test(x, y + rng.normal(size=y.shape), group=(first, second.astype(str)), n_resamples=99, rng=rng)

    assert_level(with_groups)
    assert_level(lambda: phase_test(series(rng, 2000, 0.9), series(rng, 3000, 0.9), block=150, n_resamples=99, rng=rng))
    assert phase_test(series(rng, 2000, 0.9), 4 + series(rng, 2000, 0.9), block=150, rng=0).pvalue < 0.01


def test_every_split_is_drawn_alike(rng):
    members = draw_members(3, 6, 20_000, rng).numpy()
    splits, counts = np.unique(members, axis=0, return_counts=True)
    assert members[0].tolist() == [1, 1, 1, 0, 0, 0] and (splits.sum(1) == 3).all() and len(splits) == 20
    assert stats.chisquare(counts).pvalue > 0.001


def test_the_ordinary_test_is_exact():
    """Of the 924 ways to split twelve rows, only this one and its mirror image part them so far."""
    x = np.linspace(0, 1, 6)
    assert fourier_test(x, x + 5, n_resamples=50_000, rng=0).pvalue == pytest.approx(2 / 924, rel=0.3)


@pytest.mark.parametrize("test", TESTS)
def test_power_repeatability_and_units(rng, test, device):
    x, y = chi2(rng, 1500, 2), chi2(rng, 1700, 20)
    found = test(x, y, rng=1, device=device)
    assert found.pvalue == 0.001 and found == test(
        torch.tensor(x, device=device), torch.tensor(y, device=device), rng=1
    )
    scale, shift = np.array([1e-9, 1, 1e9]), np.array([0, 1e6, 0])
    assert test(x * scale + shift, y * scale + shift, rng=1).statistic == pytest.approx(found.statistic, rel=0.05)


def test_ordinary_tests_see_noise_and_the_papers_permutation_test_is_fooled_by_it(rng):
    x, y = chi2(rng, 500, d=5), chi2(rng, 500, d=5) + 1.2 * rng.normal(size=(500, 5))
    assert [test(x, y, rng=0).pvalue <= 0.05 for test in TESTS] == [False, True, True, False, True]


def test_a_difference_in_the_joint_law_alone(rng):
    u, v = rng.normal(size=(2, 2, 800))
    x, y = np.stack([u, v + 0.3 * u**2], -1)
    y[:, 1] = rng.permutation(y[:, 1])
    found = compare(x, y, rng=0)
    assert found.verdict == "beyond_noise" and "No single column" in str(found)


@pytest.mark.parametrize("test", TESTS)
def test_ties_and_constant_columns(rng, test):
    constant = np.full((200, 2), 0.1)
    assert test(constant, constant, rng=0).pvalue == 1
    x, y = (np.column_stack([constant, rng.poisson(rate, 200)]) for rate in (0.2, 3))
    assert test(x, y, rng=0).pvalue < 0.01 and np.isfinite(test(x, x, rng=0).statistic)
    assert test(constant, constant + 1, rng=0).pvalue < 0.01
    x[0] = 1e200
    assert test(x, y, rng=0).pvalue < 0.01


def test_data_frames_are_matched_by_name(rng):
    pandas = pytest.importorskip("pandas")
    x, y = (pandas.DataFrame(chi2(rng, 50) * [1, 5, 25], columns=list("abc")) for _ in range(2))
    assert phase_test(x, y[["c", "a", "b"]], rng=0) == phase_test(x.to_numpy(), y.to_numpy(), rng=0)
    assert phase_test(x["a"], y["a"], rng=0) == phase_test(x[["a"]], y[["a"]], rng=0)
    for other, message in (y.rename(columns={"b": "z"}), "no column 'b'"), (y.assign(b="text"), "column 'b' holds"):
        with pytest.raises(InputError, match=message):
            phase_test(x, other)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones((3, 2)), {}, "too few rows: y has 3"),
        (np.ones((30, 3)), {}, "x has 2 and y has 3"),
        (np.where(np.eye(30, 2, -4), np.nan, 1), {}, r"y has a non-finite value \(nan\) at row 4, column 0"),
        (np.ones((30, 2, 2)), {}, "shape"),
        (np.ones((30, 2)), {"block": 10}, "too few blocks"),
        (np.ones((30, 2)), {"group": np.arange(30)}, "a pair of vectors"),
        (np.ones((30, 2)), {"n_resamples": 0}, "n_resamples"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(InputError, match=message):
        phase_test(np.ones((30, 2)), y, **options)


def test_mean_embedding_gradient_matches_autograd():
    pairs, locations, log_width = (
        torch.randn(2, 30, 3).double(),
        torch.randn(4, 3).double().requires_grad_(),
        torch.zeros(()).double().requires_grad_(),
    )
    value, *gradients = embedding._criterion(pairs, locations, log_width.exp())
    torch.testing.assert_close(gradients, list(torch.autograd.grad(value, (locations, log_width))))


def test_distances_match_their_definitions(rng, device):
    x, y = chi2(rng, 40, d=2), chi2(rng, 30, d=2) + 0.3

    def exact(a, b):
        def mean_kernel(a, b):
            return np.exp(-((a[:, None] - b) ** 2).sum(-1) / (2 * 0.8**2)).mean()

        return (mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)) ** 0.5

    differences, many = (x[:, None] - y).reshape(-1, 2), {"bandwidth": 0.8, "num_frequencies": 100_000, "rng": 0}
    big = torch.tensor(differences, device=device)  # more than one block
    assert mmd(big, -big, bandwidth=0.8, num_frequencies=None) == pytest.approx(exact(differences, -differences))
    assert mmd(x, y, **many) == pytest.approx(exact(x, y), rel=0.02)
    assert paired_mmd(x, y, **many) == pytest.approx(exact(differences, -differences), rel=0.02)
    assert phase_discrepancy([[0.0]], [[1.0]], **many) == pytest.approx(2 - 2 * np.exp(-1 / (2 * 0.8**2)), rel=0.02)
    assert phd_test(x, y, bandwidth=0.8, num_frequencies=20_000, n_resamples=1, rng=0).statistic == pytest.approx(
        phase_discrepancy(x, y, **many), rel=0.05
    )


def test_phase_distances_cluster_by_shape_and_the_mmd_by_noise(rng):
    bags = [
        sign * (chi2(rng, 20_000, 2, 1) - 1) + noise * rng.normal(size=(20_000, 1))
        for sign in (1, -1)
        for noise in (0, 1.5)
    ]
    nearest = {}
    for metric in ("phase", "mmd", "paired_mmd"):
        matrix = pairwise_distances(bags, metric, bandwidth=3.0, rng=0)
        assert (matrix == matrix.T).all() and not matrix.diagonal().any()
        nearest[metric] = (matrix + 9 * np.eye(4)).argmin(1).tolist()
    assert nearest == {"phase": [1, 0, 3, 2], "paired_mmd": [1, 0, 3, 2], "mmd": [2, 3, 0, 1]}


def test_compare_gives_each_verdict_and_names_the_columns(rng, device):
    x, y = chi2(rng, 2000), chi2(rng, 2000)
    same = compare(x, y, rng=0, device=device)
    assert same.verdict == "no_difference_found" and "does not show that they are the same" in str(same)
    y[:, 1] += rng.normal(0, 1.5**0.5, 2000)
    noisy = compare(x, y, names="abc", rng=0, device=device)
    assert noisy.verdict == "noise_or_spread" and "explain: b (spread ratio" in str(noisy)
    assert [column.spread_ratio for column in noisy.columns] == pytest.approx([1, 2, 1], rel=0.1)
    y[:, 2] = 2 - y[:, 2]
    changed = compare(x, y, rng=0, device=device)
    assert changed.verdict == "beyond_noise" and changed.profile.direction.tolist() == [0, 0, 1]
    assert [(c.ordinary_pvalue <= 0.05, c.invariant_pvalue <= 0.05) for c in changed.columns] == [
        (False, False),
        (True, False),
        (True, True),
    ]


@pytest.mark.parametrize("n", [300, 5000])
def test_dependent_rows_are_told_from_sorted_ones(rng, n):
    base = rng.normal(size=(n, 1))
    rows = np.hstack(
        [base, base + 0.3 * rng.normal(size=(n, 1)), base**2, rng.integers(4, size=(n, 2)), chi2(rng, n, d=1)]
    )
    hidden = rng.integers(3, size=n)
    for order in (np.arange(n), rows[:, 0].argsort(), (-rows[:, 1]).argsort(), np.lexsort(rows[:, :2:-1].T)):
        assert serial_dependence(torch.tensor(rows[order])) is None
    assert serial_dependence(torch.tensor((chi2(rng, n) + 3 * hidden[:, None])[hidden.argsort()])) is None
    clock = np.arange(n)[:, None]
    for dependent in (
        series(rng, n, 0.5),
        np.hstack([clock, series(rng, n, 0.9)]),
        series(rng, n, 0.9) + rng.normal(0, 2, (n, 2)),
        grouped(rng, n // 10)[0],
    ):
        with pytest.raises(InputError, match=r"depend on their neighbours.*block=\d+.*group"):
            compare(dependent, dependent[::-1])


def test_compare_refuses_a_question_that_it_cannot_answer(rng):
    with pytest.raises(InputError, match="6 independent rows, blocks or groups are too few"):
        compare(chi2(rng, 300), chi2(rng, 300) + 100, block=50, alpha=0.01)


def test_the_command_on_two_files_and_on_one(command, rng):
    x, subjects = grouped(rng, 60)
    y = x[:, ::-1] + [0, 0, 2]
    write_table("x.csv", [("<b>", x[:, 0]), ("b", x[:, 1]), ("c", x[:, 2]), ("who", subjects)])
    write_table("y.parquet", [("who", subjects), ("C", y[:, 2]), ("b", y[:, 1]), ("<b>", y[:, 0])])
    with pytest.raises(SystemExit, match="set group"):
        command("compare", "x=x.csv", "y=y.parquet", "features=[b,c]")
    printed = command("compare", "x=x.csv", "y=y.parquet", "group=who", "hydra.run.dir=two")
    assert "They differ beyond symmetric noise." in printed and "beyond symmetric noise: c." in printed
    page = Path("two/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page and "<b>" not in page and "data:image/png" in page

    both = np.vstack([x, y])
    columns = [("<b>", both[:, 0]), ("b", both[:, 1]), ("c", both[:, 2]), ("who", np.tile(subjects, 2))]
    write_table("both.csv", [*columns, ("when", ["a"] * len(x) + ["b"] * len(y))])
    command("compare", "input=both.csv", "label=when", "group=who", "hydra.run.dir=one")
    one, two = (json.loads(Path(folder, "comparison.json").read_text()) for folder in ("one", "two"))
    assert one["columns"] == two["columns"] and one["verdict"] == "beyond_noise"
    for arguments, message in (
        (["x=x.csv"], "pass two files"),
        (["input=both.csv", "label=who", "features=[b]"], "60 values"),
    ):
        with pytest.raises(SystemExit, match=message):
            command("compare", *arguments)
