"""Measure what a model does with bags unlike its training bags, as docs/accuracy.md reports it.

python scripts/study_novelty.py DATA_FOLDER [PART ...] [--model NAME] [--seed SEED]

The parts are shifts, classes and influence.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from shared_data import SIMULATED, RealSet, real_scores, real_set, simulated_split
from study_auto import each, fitted, simulated_cells
from timing import print_header, print_row

from phasenet.datasets import load_dataset
from phasenet.evaluation.drivers import drivers
from phasenet.models.novelty import FLAG
from phasenet.tables.reader import read

SHIFTS = ["beyond", "one", "eight", "units", "clump"]


def velocities(seed: int) -> RealSet:
    """Clusters of 50 velocities each, of log mass 13.5 to 15.2 and, the last 200, of 15.5 to 15.8."""
    rng = np.random.default_rng(seed)
    y = np.r_[rng.uniform(13.5, 15.2, 1200), rng.uniform(15.5, 15.8, 200)]
    spreads = 1177 * 10 ** (0.364 * (y - 15)) * rng.lognormal(0, 0.04, len(y))
    return RealSet([rng.normal(0, own, (50, 1)) for own in spreads], y, False, np.arange(1400), np.arange(1400) % 5)


def task(folder: Path, name: str, seed: int) -> tuple[RealSet, RealSet, RealSet]:
    """Return ordinary bags, and then bags with low labels and bags with labels beyond those."""
    if name == "velocities":
        data = velocities(seed)
        return data.take(data.y < 15.3), data.take(data.y < 15.3), data.take(data.y > 15.3)
    if name == "gama" or name in SIMULATED:
        whole = load_dataset("gama") if name == "gama" else simulated_split(folder, name).train.dataset
        bags = [whole.bags[i].numpy() for i in range(len(whole.bags))]
        index = np.random.default_rng(seed).permutation(len(bags))
        data = RealSet(
            [abs(bag) if name == "gama" else bag for bag in bags], whole.targets[:, 0], False, index, index % 5
        )
    else:
        data = real_set(folder, name)
    low, high = np.quantile(data.y, [0.7, 0.9])
    return data, data.take(data.y <= low), data.take(data.y >= high)


def shifted(test: RealSet, train: RealSet, model, rng: np.random.Generator) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each kind of changed copy of the test bags."""
    bags, d = test.bags, test.bags[0].shape[1]
    yield "ordinary", bags
    for name, size in {"one": 1, "eight": 8, "half": 0.5, "quarter": 0.25}.items():
        yield name, [rng.permutation(bag)[: size if size >= 1 else int(np.ceil(size * len(bag)))] for bag in bags]
    smallest = min(map(len, train.bags))
    if smallest > 1:
        yield "smaller", [rng.permutation(bag)[: rng.integers(1, smallest)] for bag in bags]
    # Of up to 16 columns, the one that matters most, from centimetres to inches.
    factors = [np.where(np.arange(d) == column, 2.54, 1) for column in rng.permutation(d)[:16]]
    before = model.predict(bags[:50])
    factor = max(factors, key=lambda own: abs(model.predict([bag * own for bag in bags[:50]]) - before).mean())
    yield "units", [bag / factor for bag in bags]
    away = (4 * bag.std(0) * rng.choice([-1, 1], d) * (rng.random((len(bag), 1)) < 0.3) for bag in bags)
    yield "clump", [bag + own for bag, own in zip(bags, away, strict=True)]
    scale = np.concatenate(train.bags).std(0) / 2**0.5
    yield "noisy", [bag + rng.laplace(size=bag.shape) * scale * rng.random(d) ** 0.5 for bag in bags]


def answers(model, bags: list[np.ndarray], y: np.ndarray, kind: str) -> pd.DataFrame:
    with warnings.catch_warnings(record=True, action="always") as caught:
        (lower, upper), predicted = model.predict_interval(bags), model.predict(bags)
    flagged = model.novelty(bags) < FLAG
    found = {"covered": (lower <= y) & (y <= upper), "width": upper - lower, "predicted": predicted}
    return pd.DataFrame({"kind": kind, "flagged": flagged, "warned": bool(caught), "miss": predicted - y, **found})


def on_shifts(folder: Path, model: str, seed: int, name: str) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    (data, low, high), rng = task(folder, name, seed), np.random.default_rng(seed)
    rows = [answers(fitted(low, model=model, random_state=seed), high.bags, high.y, "beyond")]
    for fold in range(5 if len(data.y) < 1150 else 2):
        train, test = data.take(data.folds != fold), data.take(data.folds == fold)
        own = fitted(train, model=model, random_state=seed)
        rows += [answers(own, bags, test.y, kind) for kind, bags in shifted(test, train, own, rng)]
    return pd.concat(rows).assign(spread=data.y.std())


def shifts(folder: Path, model: str, seed: int) -> None:
    real = [name for name in real_scores(folder).index if not real_set(folder, name).classes]
    # The other models have no intervals on fewer bags.
    real = [name for name in real if model == "auto" or len(real_set(folder, name).y) > 150]
    names = ["velocities", *SIMULATED, "gama", *real]
    found = dict(zip(names, each(partial(on_shifts, folder, model, seed), names), strict=True))
    print_header("Data set", "Ordinary: flagged", "covered", "width", "RMSE", *SHIFTS, "Smaller: covered")
    for name, rows in found.items():
        means = rows.assign(wrong=~rows.covered & ~rows.flagged, square=rows.miss**2).groupby("kind").mean()
        usual, smaller = means.loc["ordinary"], means.covered.get("smaller")
        cells = [f"{usual.flagged:.1%}", f"{usual.covered:.0%}", usual.width, usual.square**0.5]
        wrong = [
            f"{own.wrong:.0%}" + "*" * (own.wrong > 0.155 and own.warned < 1) for own in means.loc[SHIFTS].itertuples()
        ]
        print_row([name, *cells, *wrong, f"{smaller:.0%}" if smaller else ""])
    kinds = ["half", "quarter"]
    print_header("Data set", *(f"{kind}: {what}" for kind in kinds for what in ("shift", "RMSE", "width", "covered")))
    for name, rows in found.items():
        means, cells = rows.assign(square=rows.miss**2).groupby("kind").mean(), []
        usual = means.loc["ordinary"]
        for own in means.loc[kinds].itertuples():
            cells += [
                f"{(own.predicted - usual.predicted) / own.spread:+z.2f}",
                f"{(own.square / usual.square) ** 0.5:.2f}",
            ]
            cells += [f"{own.width / usual.width:.2f}", f"{own.covered:.0%}"]
        print_row([name, *cells])


def flags_on(folder: Path, model: str, seed: int, name: str) -> list[float]:
    data, flagged = real_set(folder, name), []
    for fold in range(5):
        own = fitted(data.take(data.folds != fold), model=model, random_state=seed)
        flagged.extend(own.novelty(data.take(data.folds == fold).bags))
    return [np.mean(np.less(flagged, level)) for level in (FLAG, 0.1)]


def classes(folder: Path, model: str, seed: int) -> None:
    names = [name for name in real_scores(folder).index if real_set(folder, name).classes]
    print_header("Data set", "Novelty under 0.01", "Under 0.1")
    for name, shares in zip(names, each(partial(flags_on, folder, model, seed), names), strict=True):
        print_row([name, *(f"{share:.1%}" for share in shares)])


def on_cells(model: str, seed: int) -> list[object]:
    X, y, kinds = simulated_cells(seed, 80)
    own = fitted(RealSet(list(X[:60]), y[:60], True, np.arange(60), y[:60]), model=model, random_state=seed)
    planted = kinds[61::2] == 8
    tops = [
        np.argsort(-found[:, 1])[: cells.sum()] for found, cells in zip(own.explain(X[61::2]), planted, strict=True)
    ]
    shares = [
        np.mean([cells[top[:count]].mean() for cells, top in zip(planted, tops, strict=True)]) for count in (10, None)
    ]
    traits = drivers([(own.model_, read(X[60:], own.model_.schema.inputs).everything())]).sides[-1].traits
    ranks = pd.DataFrame(X.reshape(-1, 15)).add_prefix("x").rank(pct=True)[kinds.ravel() == 8].mean() - 0.5
    leading = ranks[ranks.abs().nlargest(6).index]
    right = [name in leading and (word == "high") == (leading[name] > 0) for name, word in traits.items()]
    return [seed, *(f"{share:.0%}" for share in shares), f"{sum(right)} of {len(right)}"]


def on_removal(folder: Path, model: str, seed: int, name: str) -> list[object]:
    warnings.simplefilter("ignore")
    data, rng = task(folder, name, seed)[0], np.random.default_rng(seed)
    own, bags = fitted(data.take(data.folds != 0), model=model, random_state=seed), data.take(data.folds == 0).bags
    bags = [bag for bag in bags if len(bag) >= 20]
    gone = [rng.permutation(len(bag))[: max(1, len(bag) // 50)] for bag in bags]
    predict = (lambda X: own.predict_proba(X)[:, 0]) if data.classes else own.predict
    real = predict(bags) - predict([np.delete(bag, rows, 0) for bag, rows in zip(bags, gone, strict=True)])
    expected = [found[rows, 0].sum() for found, rows in zip(own.explain(bags), gone, strict=True)]
    return [name, spearmanr(expected, real).statistic, float(np.median(real / expected))]


def influence(folder: Path, model: str, seed: int) -> None:
    print_header("Seed", "Planted, of the top 10", "Of as many as there are", "Markers named rightly")
    for row in each(partial(on_cells, model), range(seed, seed + 4)):
        print_row(row)
    print_header("Data set", "Rank correlation", "Median of real over expected")
    names = ["velocities", *SIMULATED, "gama", "airport_delay", "galaxy_luminosity", "ki67_grade", "mnist_points"]
    for row in each(partial(on_removal, folder, model, seed), names):
        print_row(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    parts = {"shifts": shifts, "classes": classes, "influence": influence}
    for name in given.parts or parts:
        parts[name](given.data, given.model, given.seed)


if __name__ == "__main__":
    main()
