"""``compare`` on tables as people have them. All are simulated."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from phasenet.errors import InputError
from phasenet.twosample import compare, me_test, phase_test


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def verdicts(runs, draw, **options):
    found = Counter()
    for seed in range(runs):
        try:
            found[compare(*draw(), n_resamples=199, rng=seed, **options).verdict] += 1
        except InputError as error:
            assert "set group" in str(error)
            found["refused"] += 1
    return found


def subjects(rng, count, rows):
    return rng.normal(0, 0.5, (count, 3)).repeat(rows, 0) + rng.normal(size=(count * rows, 3))


def cells(rng, rows=20_000):
    """Return two samples of four markers on the arcsinh scale, and a kind of cell that neither has."""
    centres = np.array([[0, 0, 4, 1], [4, 0, 0, 2], [0, 3, 0, 5], [0, 0, 0, 0.5]])
    return *(centres[rng.integers(4, size=(2, rows))] + rng.normal(0, 0.5, (2, rows, 4))), np.array([2, 1.5, 2, 3])


@pytest.mark.parametrize(("count", "rows"), [(5, 200), (10, 100), (20, 50)])
def test_runs_of_rows_from_one_subject_raise_no_false_alarms(rng, count, rows):
    found = verdicts(20, lambda: (subjects(rng, count, rows), subjects(rng, count, rows)))
    assert found["refused"] + found["no_difference_found"] >= 19


def test_six_groups_a_side_hold_the_level_and_can_show_a_difference(rng):
    group = (np.arange(6).repeat(50),) * 2
    assert verdicts(100, lambda: (subjects(rng, 6, 50), subjects(rng, 6, 50)), group=group)["no_difference_found"] >= 91
    assert compare(subjects(rng, 6, 50), subjects(rng, 6, 50) + 3, group=group, rng=0).verdict == "beyond_noise"


@pytest.mark.parametrize("columns", [slice(None), slice(1, None)])
def test_sorted_rows_pass_with_or_without_their_key(rng, columns):
    def draw(shift):
        key = np.sort(rng.normal(size=1000))
        return (np.c_[key, key, key**2] + rng.normal(shift, 1, (1000, 3)) * [0, 1, 1])[:, columns]

    assert verdicts(10, lambda: (draw(0), draw(0.5)))["beyond_noise"] >= 9


def test_an_id_is_pointed_out(rng, command):
    def table(name, first):
        numbers = first + np.arange(10).repeat(60)
        return (
            pd.DataFrame(subjects(rng, 10, 60), columns=list("abc"))
            .assign(**{name: numbers})
            .sample(frac=1, random_state=0)
        )

    with pytest.raises(InputError, match="'PatientID' looks like a subject's id"):
        compare(table("PatientID", 0), table("PatientID", 10), rng=0)
    found = compare(table("k", 0), table("k", 0), rng=0)
    assert found.ids == ("k",) and "k looks like a subject's id" in str(found)
    assert not compare(*rng.poisson(3, (2, 600, 3)), rng=0).ids
    for name, first in {"x.csv": 0, "y.csv": 10}.items():
        table("donor", first).assign(who=lambda own: "w" + own.donor.astype(str)).to_csv(name, index=False)
    for options, message in (
        ([], "set group=who"),
        (["features=[a,b,c]"], "'donor' looks like"),
        (["weight=a"], "weight=a"),
    ):
        with pytest.raises(SystemExit, match=message):
            command("compare", "x=x.csv", "y=y.csv", *options)
    assert "who looks like" in command("compare", "x=x.csv", "y=x.csv", "features=[a,b,c]")
    assert "looks like" not in command("compare", "x=x.csv", "y=y.csv", "features=[a,b,c]", "group=donor")


def test_a_small_sample_against_a_large_one(rng):
    found = verdicts(100, lambda: (rng.normal(0.6, 1, 30), rng.normal(size=5000)))
    assert found["no_difference_found"] <= 25 and found["beyond_noise"] >= 68
    assert compare(np.arange(20) % 4 == 0, np.zeros(10_000), rng=0).ordinary.pvalue == 0.001
    x, y = rng.normal(size=30), rng.normal(size=5000)
    for shift, verdict in (0.2, "no_difference_found"), (0.7, "beyond_noise"):
        assert verdicts(10, lambda shift=shift: (x - x.mean() + shift, y))[verdict] >= 9


def test_raw_cytometry_is_judged_on_the_scale_of_its_noise(rng):
    x, y, new = cells(rng)
    stained = compare(150 * np.sinh(x), 150 * np.sinh(y + rng.normal(0, 0.5, y.shape) * [1, 0, 0, 1]), rng=0)
    assert stained.verdict == "noise_or_spread" and stained.named == [0, 3] and "0 arcsinh:" in str(stained)
    assert 100 < float(stained.columns[0].scale.partition(":")[2]) < 220
    assert compare(150 * np.sinh(x), 150 * np.sinh(y) + rng.normal(0, 100, y.shape), rng=0).verdict == "noise_or_spread"
    y[::100] = new + rng.normal(0, 0.3, (200, 4))
    found = compare(150 * np.sinh(x), 150 * np.sinh(y), rng=0)
    assert (
        found.verdict == "beyond_noise"
        and np.mean(np.argsort(-found.row_scores(150 * np.sinh(y)))[:200] % 100 == 0) > 0.8
    )


@pytest.mark.parametrize("rows", [1000, 300_000])
def test_noise_that_multiplies_or_adds_to_a_skewed_column(rng, rows):
    (x, y), noise = rng.lognormal(0, 1.2, (2, rows)), rng.normal(size=rows)
    for noisy, scale in (y * np.exp(noise), "log"), (y + noise, "linear"):
        assert compare(x, noisy, rng=0).verdict == "noise_or_spread"
        assert f"on the {scale} scale" in str(compare(x, noisy, scale=scale, rng=0))
    assert (
        compare(x, y * np.exp(noise), scale="linear", rng=0).verdict
        == compare(x, 2 * y, rng=0).verdict
        == "beyond_noise"
    )


def test_a_scale_is_the_same_as_transforming_first(rng):
    x, y = rng.lognormal(size=(2, 200, 3))
    first, second = (np.c_[np.log(own[:, 0]), np.arcsinh(own[:, 1] / 5), own[:, 2]] for own in (x, y))
    found = phase_test(x, y, scale=["log", "arcsinh:5", "linear"], rng=0)
    assert found.statistic == pytest.approx(phase_test(first, second, rng=0).statistic, abs=1e-3)
    for scale, message in (
        ("log", "'0', which has values of 0 or less"),
        ("arcsinh:-1", "scale must be"),
        ({"z": "log"}, "no column 'z'"),
        (["log"], "1 entries"),
    ):
        with pytest.raises(InputError, match=message):
            compare(x, -y, scale=scale)


def test_a_wild_value_or_a_tiny_unit_does_not_blind_me_test(rng):
    x, y = rng.normal(size=(2, 500, 2))
    x[0] = 1e200
    assert me_test(1e-12 * x, 1e-12 * (y + 1), rng=0).pvalue == 0.001


def test_the_command_shows_and_writes_what_differs(rng, command):
    x, y = rng.normal(size=(2, 3000, 3))
    y[::20, 1] += 5
    both = pd.DataFrame(np.vstack([x, y]), columns=["a", "$b^$", "c"]).assign(when=["early"] * 3000 + ["late"] * 3000)
    both = both.assign(planted=(both.index >= 3000) & (both.index % 20 == 0)).sample(frac=1, random_state=0)
    both.iloc[0, 0] = np.nan
    both.drop(columns="planted").to_csv("both.csv", index=False)
    with pytest.raises(SystemExit, match=r"row 2.*column 'a'"):
        command("compare", "input=both.csv", "label=when")
    options = "input=both.csv label=when drop_missing=true scores=rows.csv scale={c:arcsinh:2} hydra.run.dir=run"
    assert "beyond symmetric noise: $b^$." in command("compare", *options.split())
    page, scores = Path("run/report.html").read_text(encoding="utf-8"), pd.read_csv("rows.csv")
    assert 'alt="distributions of $b^$"' in page and "The rows that set y apart have high $b^$" in page
    found = json.loads(Path("run/comparison.json").read_text())
    assert found["direction"] == {"a": 0, "$b^$": 1, "c": 0} and found["columns"][2]["scale"] == "arcsinh:2"
    assert len(scores) == 5999 and (both.when.iloc[scores.row] == "late").tolist() == (scores["sample"] == "y").tolist()
    assert both.planted.iloc[scores.nlargest(120, "difference_score").row].mean() > 0.9
    with pytest.raises(SystemExit, match="would overwrite"):
        command("compare", "input=both.csv", "label=when", "scores=both.csv")
