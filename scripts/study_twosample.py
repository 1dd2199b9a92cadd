"""Measure the two-sample tests' level and power. All data is simulated, except in the part ``higgs``.

python scripts/study_twosample.py level|power|tables|figure1 [--runs N] [--out FOLDER]
python scripts/study_twosample.py higgs --higgs FILE

FILE is a subset of UCI HIGGS with a header and the label last, or the full HIGGS.csv.gz.
"""

import argparse
import multiprocessing
import zlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from scipy import signal, stats
from timing import print_header, print_row

from phasenet.errors import InputError
from phasenet.reports.figures import label, new_figure
from phasenet.schema import Schema
from phasenet.tables.dialect import Dialect
from phasenet.tables.reader import read
from phasenet.twosample import compare, fourier_test, me_test, phase_test, phd_test, sme_test

ALPHA = 0.05
VERDICTS = "no_difference_found", "noise_or_spread", "beyond_noise"
Problem = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
NOISES = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "student": lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5,
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape) * stats.norm.ppf(0.75),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "correlated": lambda rng, shape: 0.6 * rng.normal(size=shape) + 0.8 * rng.normal(size=(shape[0], 1)),
}


@dataclass(frozen=True)
class Chi2:
    """The paper's problem: columns of χ²(k) / k, plus noise at ratios of variances. ``rho`` makes AR(1) series."""

    rows: tuple[int, int]
    d: int = 5
    ratios: tuple[float, float] = (0, 0)
    noise: str = "gaussian"
    freedom: tuple[int, int] = (4, 4)
    rho: float = 0

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return tuple(self.sample(rng, *own) for own in zip(self.rows, self.ratios, self.freedom, strict=True))

    def sample(self, rng: np.random.Generator, n: int, ratio: float, k: int) -> np.ndarray:
        values = rng.chisquare(k, (n + (200 if self.rho else 0), self.d)) / k
        if self.rho:
            values = signal.lfilter([(1 - self.rho**2) ** 0.5], [1, -self.rho], values - 1, axis=0)[200:]
        return values + (ratio * 2 / k) ** 0.5 * NOISES[self.noise](rng, values.shape)


def rejections(test: Callable, problem: Problem, name: str, runs: range) -> int:
    streams = (np.random.default_rng([zlib.crc32(name.encode()), run]) for run in runs)
    return sum(test(*problem(rng), rng=rng).pvalue <= ALPHA for rng in streams)


@cache
def pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"), initializer=torch.set_num_threads, initargs=(1,)
    )


def rate(test: Callable, problem: Problem, runs: int, name: str = "") -> float:
    """Return the share of runs that reject. The seeds follow from the case's name, so none is picked."""
    parts = [range(first, min(first + 50, runs)) for first in range(0, runs, 50)]
    return sum(pool().map(partial(rejections, test, problem, name or repr(problem)), parts)) / runs


def limit(runs: int) -> float:
    """Return the top of the 99% interval about α."""
    return ALPHA + stats.norm.ppf(0.995) * (ALPHA * (1 - ALPHA) / runs) ** 0.5


def level(arguments: argparse.Namespace) -> None:
    cases = [(Chi2((n, n), 5, (0, 3)), None) for n in (20, 50, 100, 150, 200, 300, 500, 1000, 10_000)]
    cases += [
        (Chi2(rows, 5, ratios), None)
        for rows in ((50, 5000), (500, 5000), (3000, 10_000))
        for ratios in ((0, 3), (3, 0), (0, 0))
    ]
    cases += [(Chi2(rows, d, (0, 3)), None) for d in (1, 50) for rows in ((20, 20), (200, 200), (1000, 5000))]
    cases += [(Chi2((n, n), 5, (0.25, 3), noise), None) for noise in list(NOISES)[1:] for n in (200, 1000)]
    cases += [(Chi2(rows, 5, (0, 1), freedom=(1, 1)), None) for rows in ((200, 200), (1000, 5000))]
    cases += [
        (Chi2(rows, d, (0.3, 0), freedom=(k, k)), None)
        for rows, d, k in (((30, 5000), 1, 4), ((30, 5000), 5, 1), ((100, 5000), 30, 1), ((200, 400), 5, 1))
    ]
    cases += [
        (Chi2((n, n), 3, (0, ratio), rho=rho), block)
        for n, rho, block in ((1000, 0.5, 30), (5000, 0.9, 200))
        for ratio in (0, 3)
    ]
    print_header(
        "rows",
        "d",
        "noise",
        "ratios",
        "other",
        f"rejected of {arguments.runs} (limit {limit(arguments.runs):.3f})",
        f"of 10,000 fresh (limit {limit(10_000):.4f})",
    )
    for case, block in cases:
        test = partial(phase_test, block=block)
        first = rate(test, case, arguments.runs)
        again = f"{rate(test, case, 10_000, f'{case} again'):.4f}" if first > limit(arguments.runs) else ""
        other = f"AR(1), ρ = {case.rho}, block={block}" if block else "χ²(1)" if case.freedom[0] == 1 else ""
        print_row(
            [
                "{} and {}".format(*case.rows),
                case.d,
                case.noise,
                "{} and {}".format(*case.ratios),
                other,
                f"{first:.3f}",
                again,
            ]
        )
    print_header(
        "rows in each",
        "me_test, no noise",
        "fourier_test, no noise",
        "sme_test, ratios 0 and 3",
        "phd_test, ratios 0 and 3",
    )
    for n in (20, 100, 500):
        rates = [rate(test, Chi2((n, n)), arguments.runs) for test in (me_test, fourier_test)]
        print_row([n, *rates, *(rate(test, Chi2((n, n), 5, (0, 3)), arguments.runs) for test in (sme_test, phd_test))])


def chi2_alternative(ratio: float, n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    return Chi2((n, n), 5, (ratio, ratio), freedom=(4, 8))(rng)


def small_mode(n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Equal means, but a tenth of y sits in a second mode along a diagonal, and y has more noise."""
    x, y = rng.normal(size=(2, n, 8))
    return x, y + ((rng.random((n, 1)) < 0.1) - 0.1) * 1.2 + 0.5 * NOISES["laplace"](rng, y.shape)


def reversed_bend(n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Every column has the same law in both, but one bends with the square of another in opposite senses."""
    samples = rng.normal(size=(2, n, 4))
    bend = stats.norm.ppf(stats.chi2.cdf(samples[..., 0] ** 2, 1).clip(1e-9, 1 - 1e-9))
    samples[..., 1] = 0.96**0.5 * samples[..., 1] + 0.2 * bend * np.array([[1], [-1]])
    return tuple(samples)


def power(arguments: argparse.Namespace) -> None:
    problems = {
        "χ², no noise": partial(chi2_alternative, 0),
        "χ², noise 0.25": partial(chi2_alternative, 0.25),
        "small second mode": small_mode,
        "reversed bend": reversed_bend,
    }
    figure, axes = new_figure(len(problems), (3.2, 3.2))
    print_header("alternative", "rows for 80% power: phase_test", "sme_test", "ratio")
    for panel, (name, problem) in zip(axes, problems.items(), strict=True):
        needed = []
        for test in phase_test, sme_test:
            sizes, rates = [], [0.0]
            while rates[-1] < 0.9 and len(sizes) < 20:
                sizes.append(round(50 * 2 ** (len(sizes) / 2)))
                rates.append(rate(test, partial(problem, sizes[-1]), arguments.runs, f"{name} {sizes[-1]}"))
            panel.semilogx(sizes, rates[1:], marker="o", markersize=3, label=test.__name__)
            needed.append(np.exp(np.interp(0.8, np.maximum.accumulate(rates[1:]), np.log(sizes), right=np.nan)))
        panel.axhline(0.8, color="0.4", linestyle="--", linewidth=1)
        label(panel, f"{name} (simulated)", "rows in each sample", "power")
        print_row([name, *(f"{n:.0f}" for n in needed), needed[0] / needed[1]])
    axes[0].legend(frameon=False)
    figure.savefig(arguments.out / "power.png", dpi=100)


def plot_rates(
    panel: object, title: str, curves: dict[str, tuple[Callable, Callable[[int], Problem]]], sizes: list[int], runs: int
) -> None:
    print_header(title, *map(str, sizes))
    for name, (test, problem) in curves.items():
        rates = [rate(test, problem(n), runs, f"{title} {name} {n}") for n in sizes]
        panel.semilogx(sizes, rates, marker="o", markersize=3, label=name)
        print_row([name, *rates])
    panel.axhline(limit(runs), color="0.4", linestyle="--", linewidth=1)
    panel.set_xticks(sizes, map(str, sizes))
    panel.minorticks_off()
    panel.set_ylim(-0.02, 1.02)
    panel.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    label(panel, title, "rows in each sample", f"share of {runs} runs rejected")


def figure1(arguments: argparse.Namespace) -> None:
    def curves(freedom: tuple[int, int], cases: list[tuple[Callable, tuple[float, float]]]) -> dict:
        return {
            f"{test.__name__}, noise {ratios[0]} and {ratios[1]}": (
                test,
                lambda n, ratios=ratios: Chi2((n, n), 5, ratios, freedom=freedom),
            )
            for test, ratios in cases
        }

    nulls = [
        (test, ratios) for ratios in ((0.01, 0.05), (0.25, 0.5)) for test in (me_test, phd_test, sme_test, phase_test)
    ]
    alternatives = [(me_test, (0, 0)), (phd_test, (0, 0)), (phd_test, (0.01, 0.05))]
    alternatives += [(sme_test, ratios) for ratios in ((0, 0), (0.01, 0.05), (0.1, 0.1), (0.25, 0.25))] + [
        (phase_test, (0.25, 0.25))
    ]
    figure, axes = new_figure(2, (6.4, 3.8))
    plot_rates(axes[0], "Type I error (simulated)", curves((4, 4), nulls), [500, 2000, 8000], arguments.runs)
    plot_rates(axes[1], "Power (simulated)", curves((4, 8), alternatives), [250, 500, 1000, 2000, 4000], arguments.runs)
    figure.savefig(arguments.out / "figure1.png", dpi=100)


def subjects(count: int, rows: int, share: float, d: int, rng: np.random.Generator) -> np.ndarray:
    """Runs of rows, where ``share`` of the variance is between the runs."""
    return rng.normal(0, share**0.5, (count, d)).repeat(rows, 0) + rng.normal(0, (1 - share) ** 0.5, (count * rows, d))


def grouped(count: int, rows: int, share: float, d: int, rng: np.random.Generator) -> str:
    return compare(*(subjects(count, rows, share, d, rng) for _ in "xy"), rng=rng).verdict


def with_group(counts: tuple[int, int], rows: tuple[int, int], rng: np.random.Generator) -> str:
    samples = [np.exp(subjects(*own, 0.3, 3, rng) / 2) for own in zip(counts, rows, strict=True)]
    labels = [np.arange(count).repeat(own) for count, own in zip(counts, rows, strict=True)]
    return compare(*samples, group=tuple(labels), rng=rng).verdict


def in_order(visible: bool, rng: np.random.Generator) -> str:
    keys = np.sort(rng.normal(size=(2, 1000, 1)), 1)
    x, y = np.concatenate([keys, keys + rng.normal(size=keys.shape), keys**2 + rng.normal(size=keys.shape)], 2)
    return compare(x[:, not visible :], y[:, not visible :] + np.eye(1, 2 + visible, 1) / 2, rng=rng).verdict


def lopsided(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(0.6, 1, 30), rng.normal(size=5000)


def unequal(rng: np.random.Generator) -> str:
    return compare(*lopsided(rng), rng=rng).verdict


def by_ks(rng: np.random.Generator) -> str:
    return VERDICTS[int(stats.ks_2samp(*lopsided(rng)).pvalue <= ALPHA)]


def cells(change: str, rows: int, rng: np.random.Generator) -> str:
    """Raw values, 150 sinh(x), of six markers on eight kinds of cell."""
    centres, kinds = rng.normal(2, 1.5, (9, 6)), rng.choice(8, (2, rows), p=rng.dirichlet([2] * 8))
    kinds[1, : rows // 100 * (change == "population")] = 8
    values = centres[kinds] + rng.normal(0, 0.5, (2, rows, 6))
    values[1, :, :2] += rng.normal(0, 0.4 * (change == "stain"), (rows, 2))
    x, y = 150 * np.sinh(values)
    return compare(x, rng.permutation(y + rng.normal(0, 100 * (change == "linear"), y.shape)), rng=rng).verdict


def fluxes(multiplied: bool, rng: np.random.Generator) -> str:
    (x, y), noise = rng.lognormal(0, 1.2, (2, 5000, 3)), rng.normal(0, 0.5, (5000, 3))
    return compare(x, y * np.exp(noise) if multiplied else y + noise, rng=rng).verdict


def shapes(rng: np.random.Generator) -> str:
    return compare(*chi2_alternative(0, 159, rng), rng=rng).verdict


def verdict_of(case: Callable[[np.random.Generator], str], name: str, run: int) -> str:
    try:
        return case(np.random.default_rng([zlib.crc32(name.encode()), run]))
    except InputError:
        return "refused"


def seeds_agree(run: int) -> bool | None:
    """Return whether nine seeds of ten give one verdict, or ``None`` if either median p is within 2.5 times α."""
    x, y = lopsided(np.random.default_rng(run))
    found = [compare(x, y, rng=seed) for seed in range(10)]
    middles = np.median([(own.ordinary.pvalue, own.invariant.pvalue) for own in found], 0)
    near = (abs(np.log(middles / ALPHA)) < np.log(2.5)).any()
    return None if near else max(Counter(own.verdict for own in found).values()) >= 9


def tables(arguments: argparse.Namespace) -> None:
    cases = {
        f"{count} subjects × {rows} rows, d = {d}, {share:.0%} between": partial(grouped, count, rows, share, d)
        for count, rows in ((5, 200), (10, 100), (20, 50))
        for share, d in ((0.2, 3), (0.03, 1))
    }
    cases |= {
        f"With `group`: {counts[0]} × {rows[0]} rows and {counts[1]} × {rows[1]}": partial(with_group, counts, rows)
        for counts, rows in (((6, 6), (200, 200)), ((10, 10), (100, 100)), ((6, 40), (10, 100)))
    }
    cases |= {
        "Sorted by a column, and shifted": partial(in_order, True),
        "Sorted by a hidden column, and shifted": partial(in_order, False),
        "30 rows and 5,000, shifted by 0.6": unequal,
        "The same, by Kolmogorov and Smirnov's test": by_ks,
        "Raw cytometry, unchanged": partial(cells, "", 20_000),
        "Raw cytometry, a new population of 1%": partial(cells, "population", 20_000),
        "Raw cytometry, two noisier stains": partial(cells, "stain", 20_000),
        "Raw cytometry, noise on the raw values": partial(cells, "linear", 20_000),
        "Lognormal, with noise added": partial(fluxes, False),
        "Lognormal, with noise multiplied": partial(fluxes, True),
        "The χ² problem, 159 rows": shapes,
    }
    print_header("Case", "Refused", *(f"`{verdict}`" for verdict in VERDICTS))
    for name, case in cases.items():
        found = Counter(pool().map(partial(verdict_of, case, name), range(arguments.runs), chunksize=5))
        print_row([name, *(f"{found[own] / arguments.runs:.0%}" for own in ("refused", *VERDICTS))])
    agree = [own for own in pool().map(seeds_agree, range(arguments.runs // 4)) if own is not None]
    print(f"\nNine seeds of ten agree on {sum(agree)} of the {len(agree)} data sets whose p-values are not near α.")


@cache
def higgs_classes(path: Path) -> list[np.ndarray]:
    """Return the background's and the signal's four jet angles and seven high-level features."""
    full = path.name.startswith("HIGGS.csv")  # no header, and the label first
    positions = [7, 11, 15, 19, *range(21, 28)]
    table = read(path, Schema(None, bag="0" if full else "label"), Dialect.of(header=not full))
    return [bag[:, positions].float().numpy() for bag in table.bags]


def higgs_rows(path: Path, columns: slice, n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    return tuple(rows[rng.choice(len(rows), n, replace=False), columns] for rows in higgs_classes(path))


def higgs(arguments: argparse.Namespace) -> None:
    most = min(map(len, higgs_classes(arguments.higgs))) // 4  # larger draws overlap, and stop being separate runs
    figure, axes = new_figure(2, (5.4, 3.8))
    parts = (
        ("high-level features", slice(4, None), [100, 200, 500, 1000]),
        ("jet angles", slice(4), [200, 500, 1000, 10_000, 40_000, 100_000]),
    )
    for panel, (name, columns, sizes) in zip(axes, parts, strict=True):
        problem = lambda n, columns=columns: partial(higgs_rows, arguments.higgs, columns, n)  # noqa: E731
        curves = {test.__name__: (test, problem) for test in (me_test, sme_test, phase_test)}
        plot_rates(panel, f"HIGGS, {name}", curves, [n for n in sizes if n <= most], arguments.runs)
    figure.savefig(arguments.out / "higgs.png", dpi=100)


def main() -> None:
    parts = {part.__name__: part for part in (level, power, tables, figure1, higgs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--higgs", type=Path)
    parser.add_argument("--out", type=Path, default=Path("outputs/twosample"))
    arguments = parser.parse_args()
    if arguments.part == "higgs" and not arguments.higgs:
        parser.error("the part higgs needs --higgs FILE")
    arguments.out.mkdir(parents=True, exist_ok=True)
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
