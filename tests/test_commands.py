import csv
import json
from pathlib import Path

import numpy as np
import pytest

from phasenet import load
from phasenet.datasets import load_dataset
from phasenet.estimators import BagRegressor
from phasenet.system.files import CONFIGS
from phasenet.system.folders import hold
from phasenet.tables.writer import write_table

QUICK = ["model.num_frequencies=8", "trainer.max_epochs=4", "noise.repeats=2", "noise.levels=[1]"]
CLUSTERS = ["dataset=dark_matter", "dataset.num_clusters=40", *QUICK]
TABLE = [
    "dataset=table",
    "dataset.path=my.csv",
    "dataset.bag=group",
    "dataset.target=mass",
    "dataset.absolute=[v]",
    *QUICK,
]


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


def rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def catalogue(tmp_path):
    rng = np.random.default_rng(0)
    mass = rng.uniform(1, 3, 60)
    bags = rng.normal(size=(60, 30, 2)) * mass[:, None, None]
    ids = [f"{i:03d}" for i in range(60, 0, -1) for _ in range(30)]
    columns = {"group": ids, "v": bags[..., 0].ravel(), "r": bags[..., 1].ravel(), "mass": mass.repeat(30)}
    write_table(tmp_path / "my.csv", list(columns.items()))
    return bags, columns


def test_a_run_leaves_its_results(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    printed = command("train", *CLUSTERS, "model=phase_net", "hydra.run.dir=run")
    found, predictions = metrics(), rows("run/predictions.csv")
    assert "mean predictor" in printed and "dark_matter (simulated)" in printed
    assert (found["dataset"], found["simulated"], found["model"], found["seed"]) == (
        "dark_matter",
        True,
        "phase_net",
        0,
    )
    errors = [float(row["prediction"]) - float(row["true"]) for row in predictions]
    assert found["test"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert found["noise"][0]["p05"] <= found["noise"][0]["rmse"] <= found["noise"][0]["p95"]
    assert predictions[0]["data"] == "simulated" and "(simulated)" in Path("run/report.html").read_text(
        encoding="utf-8"
    )
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == ["last.ckpt"]

    events = EventAccumulator("run").Reload()
    assert {"frequencies", "amplitudes"} <= set(events.Tags()["histograms"])
    assert {"predicted_against_true", "error_against_noise"} <= set(events.Tags()["images"])
    assert "_hparams_/session_start_info" in events.PluginTagToContent("hparams")
    assert found["validation"]["rmse"] == pytest.approx(
        min(e.value for e in events.Scalars("validation/rmse")), rel=1e-4
    )

    command("train", *CLUSTERS, "model=lgrr", "hydra.run.dir=run")
    assert metrics("run/earlier-1") == found and load("run").settings.name == "lgrr"


@pytest.mark.parametrize("choice", sorted(f"{path.parent.name}={path.stem}" for path in CONFIGS.glob("*/*.yaml")))
def test_every_config_composes(choice):
    hydra = pytest.importorskip("hydra")
    from phasenet.cli.command import plain
    from phasenet.evaluation.noise_sweep import NoiseOptions
    from phasenet.models import model_settings
    from phasenet.training.placement import TrainerOptions

    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = plain(hydra.compose("train", [choice]), "train")
    parsed = {"model": model_settings(**config["model"]).name, "noise": NoiseOptions.parse(config["noise"]).family}
    assert TrainerOptions.parse(config["trainer"]).max_epochs > 0
    group, name = choice.split("=")
    assert {**parsed, "dataset": config["dataset"]["name"]}.get(group, name) == name or choice == "noise=none"


@pytest.mark.parametrize("model", ["model=auto", "model=phase_net"])
def test_an_interrupted_run_resumes_to_the_same_model(command, monkeypatch, capsys, model):
    from phasenet.training.module import NetworkModule

    command("train", *CLUSTERS, model, "trainer.accelerator=cpu", "seed=3", "hydra.run.dir=whole")
    step, epochs = NetworkModule.training_step, []

    def interrupted_once(module, *arguments):
        epochs.append(module.current_epoch)
        if epochs == [0, 1]:
            raise KeyboardInterrupt
        step(module, *arguments)

    monkeypatch.setattr(NetworkModule, "training_step", interrupted_once)
    with pytest.raises(SystemExit, match="130"):
        command("train", *CLUSTERS, model, "trainer.accelerator=cpu", "seed=3", "hydra.run.dir=run")
    assert f"python -m phasenet.train resume={Path('run').absolute()}" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="seed differs"):
        command("train", "resume=run", "seed=4")
    for _ in range(2):  # the second time there is nothing left to train
        command("train", "resume=run")
        assert metrics() == metrics("whole") and epochs == [0, 1, 1, 2, 3]
    with pytest.raises(SystemExit, match="has done 4 epochs"):
        command("train", "resume=run", "trainer.max_epochs=2")
    assert "max_epochs: 4" in Path("run/config.yaml").read_text()
    command("train", "resume=run", "trainer.max_epochs=5")
    assert epochs[5:] == [4]


def test_a_sweep_ranks_its_runs_and_outlives_a_failure(command, capsys):
    with pytest.raises(SystemExit, match="2 of 4 runs stopped"):
        command(
            "train",
            "-m",
            *CLUSTERS[:2],
            "noise=none",
            "model=lgrr,glrr",
            "model.num_frequencies=8,0",
            "folds=3",
            "hydra.sweep.dir=sweep",
        )
    ranked = rows("sweep/sweep.csv")
    scores = [metrics(f"sweep/{row['run']}")["validation"] for row in ranked]
    assert [float(row["validation_error"]) for row in ranked] == sorted(score["rmse"] for score in scores)
    assert {row["settings"] for row in ranked} == {"lgrr", "glrr"} and len(scores[0]["folds"]) == 3
    assert Path("sweep/sweep.png").stat().st_size and "validation RMSE" in capsys.readouterr().out


def test_train_returns_the_validation_error(tmp_path):
    hydra = pytest.importorskip("hydra")
    from phasenet.cli.command import plain
    from phasenet.cli.train import train

    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = plain(hydra.compose("train", [*CLUSTERS, "model=lgrr"]), "train")
    assert train(config, tmp_path) == metrics(tmp_path)["validation"]["rmse"]


def test_predict_and_evaluate_on_a_users_table(command, catalogue):
    bags, columns = catalogue
    command("train", *TABLE, "model=glrr", "hydra.run.dir=run")
    columns["v"] = np.where(np.arange(1800) < 30, 1000, 1) * columns["v"]
    write_table("new.csv", [(name.upper(), columns[name]) for name in ("r", "mass", "group", "v")])
    printed = command("predict", "checkpoint=run/model.pt", "input=new.csv", "output=out/p.csv")
    found = rows("out/p.csv")
    assert [row["GROUP"] for row in found] == columns["group"][::30]
    assert [float(row["prediction"]) for row in found[1:]] == pytest.approx(load("run").predict(bags[1:]), abs=1e-6)
    assert [row["out_of_range"] for row in found] == ["v"] + [""] * 59 and "v is out of range (1)" in printed
    for output, message in ("new.csv", "would overwrite"), ("my.csv", "would overwrite"), ("p.xlsx", "should end in"):
        with pytest.raises(SystemExit, match=message):
            command("predict", "checkpoint=run/model.pt", "input=new.csv", f"output={output}")
    command("predict", "checkpoint=run/model.pt", "input=my.csv", "output=out/p.csv")
    for other in ["compare", "x=my.csv", "y=new.csv", "features=[r]", "block=1"], ["evaluate", "checkpoint=run"]:
        with pytest.raises(SystemExit, match=f"report.html, which may not be {other[0]}'s own"):
            command(*other, "hydra.run.dir=run")

    command("evaluate", "checkpoint=run/model.pt", *QUICK[2:], "hydra.run.dir=again")
    assert all(metrics("again")[key] == metrics()[key] for key in ("test", "noise", "mean_predictor"))
    columns["r"] = columns["r"] + 0.01
    write_table("part.csv", [(name, cells[30:630]) for name, cells in reversed(columns.items())])
    command(
        "evaluate", "checkpoint=run", "dataset=table", "dataset.path=part.csv", "noise=laplace", "hydra.run.dir=other"
    )
    assert [row["group"] for row in rows("other/predictions.csv")] == columns["group"][30:630:30]
    assert metrics("other")["noise_family"] == "laplace"
    Path("part.csv").replace("my.csv")
    for arguments in ("evaluate", "checkpoint=run"), ("train", "resume=run"):
        with pytest.raises(SystemExit, match="data has changed"):
            command(*arguments)


def test_report_keeps_text_as_text_and_admits_failure(command, catalogue):
    _, columns = catalogue
    name = "<script>$\\frac$</script>"
    labels = np.where(np.arange(60) % 2, 1.5, -1.5).repeat(30)
    write_table("my.csv", [("group", columns["group"]), ("v", columns["v"]), (name, labels)])
    printed = command(
        "train",
        *TABLE,
        f"dataset.target='{name}'",
        "noise.features=[v]",
        "model=glrr",
        "model.penalties=[1e-8]",  # with this bandwidth it fits the noise, since the labels are unrelated to the bags
        "model.bandwidths=[0.25]",
        "hydra.run.dir=run",
    )
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("data:image/png") == 4
    assert "no better than chance" in page and "no better than chance" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "model.num_frequencies=1.5"], "model.num_frequencies must be a whole number"),
        (["train", "+model.depth=3"], "unknown option model.depth"),
        (["train", "+colour=3"], "unknown option colour: train takes seed, folds"),
        (["train", "epochs=3"], "did you mean trainer.max_epochs"),
        (["train", "modle=plrr"], "did you mean model"),
        (["train", "model=plr"], "(?s)model/plr.*plrr"),
        (
            ["train", "-m", "model=robust,plrr", "model.noise=0,3"],
            "model.noise can be set only with model=auto or fourier_net or phase_net or robust",
        ),
        (["train", f"hydra.run.dir={__file__}/run"], "Not a directory"),
        (["predict", "model=run"], "predict takes checkpoint, input"),
        (["train", "dataset.target=log_mas"], "Did you mean 'log_mass'"),
        (["train", "noise.family=pink"], "one of gaussian, laplace"),
        (["train", "noise.features=[mass]"], "noise.features.*no column 'mass'"),
        (["train", "model.num_frequencies=10000000"], "at most 4,096"),
        (["train", "model=phase_net", "model.num_frequencies=10000000"], "at most 16,384"),
        (["train", "noise.repeats=1000000000"], "at most 10,000"),
        (["train", "dataset=aerosol_sim", "dataset.num_bags=1000000000"], "at most 20,000,000"),
        (["compare", "x=a.csv", "y=b.csv", "n_resamples=1000000000"], "at most 100,000"),
        (["train", "dataset.path=the option a.csv", "dataset.bag=a", "dataset.target=b"], "no file the option a.csv"),
        (["train", "seed=${nothing}"], "'nothing' not found"),
        (["train", "folds=1"], "at least 2"),
        (["train", *TABLE], "no file .*my.csv"),
        (["train", "resume=nowhere"], "not a run's folder"),
        (["predict", "input=a.csv"], "checkpoint is not set"),
        (["evaluate", "checkpoint=a.pt"], "no file a.pt"),
    ],
)
def test_mistakes_get_a_message(command, arguments, message):
    with pytest.raises(SystemExit, match=message):
        command(*arguments)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("name", ["train", "predict", "evaluate", "compare"])
def test_help_explains_the_commands_own_options(command, name):
    from phasenet.cli.usage import options_of

    grouped = name in ("train", "evaluate")
    printed = command(name, "--help", *["dataset=table"] * grouped)
    assert all(f"{option}=" in printed for option, choices in options_of(name).items() if not choices)
    assert f"{'dataset.' * grouped}drop_missing=false" in printed and "# drop the rows" in printed
    assert "For example" in printed and ("noise.levels=" in printed) == grouped


def test_names_need_no_second_quotes_and_advice_can_be_followed(command, catalogue):
    _, columns = catalogue
    names = {"group": "group", "v": "vitesse (µm)", "r": "r=1", "mass": "mass (kg)"}
    columns["mass"] = np.where(columns["mass"] > 2, 1.0, 0.0)
    columns["v"][5] = np.nan
    write_table("données 1.csv", [*((names[key], cells) for key, cells in columns.items()), ("twin", columns["mass"])])
    arguments = ["dataset.path=données 1.csv", "dataset.bag=group", "dataset.target=mass (kg)", "model=lgrr", *QUICK]
    with pytest.raises(SystemExit, match=r"'vitesse \(µm\)' is empty .*dataset\.drop_missing=true"):
        command("train", *arguments)
    arguments += ["dataset.drop_missing=true", "hydra.run.dir=run"]
    printed = command("train", *arguments)
    assert "Features: vitesse (µm), r=1." in printed and "every bag: twin" in printed and "AUC" in printed
    command("train", *arguments, "dataset.features=[r=1, vitesse (µm)]")
    assert load("run").schema.features == ["r=1", "vitesse (µm)"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("[g',r']", [["g'", "r'"]]),
        ("['a, b', c (m)]", [["a, b", "c (m)"]]),
        ("[Fe/H] [dex]", ["[Fe/H] [dex]"]),
        ("[[Fe/H] [dex],7]", [["[Fe/H] [dex]", 7]]),
        ("size (m, mean)", ["size (m, mean)"]),
        ("é1.csv,é2.csv", ["é1.csv", "é2.csv"]),
        ("[µ,a],[µ,b]", [["µ", "a"], ["µ", "b"]]),
        ("C:\\données\\", ["C:\\données\\"]),
        ("range(2)", [0, 1]),
        ("null", [None]),
    ],
)
def test_quoting_keeps_what_was_meant(typed, meant):
    parser = pytest.importorskip("hydra.core.override_parser.overrides_parser").OverridesParser.create()
    from phasenet.cli.quoting import quoted

    def plain(value):
        return [plain(item) for item in value] if isinstance(value, list) else getattr(value, "text", value)

    (override,) = parser.parse_overrides([quoted(f"name={typed}")])
    assert plain(list(override.sweep_iterator()) if override.is_sweep_override() else [override.value()]) == meant


def test_a_folder_takes_one_run_at_a_time(command, catalogue):
    command("train", *CLUSTERS, "model=lgrr", "hydra.run.dir=run")
    before = metrics()
    for folder, *arguments in (
        ("run", "train", *CLUSTERS, "model=glrr", "hydra.run.dir=run"),
        ("run", "train", "resume=run"),
        ("other", "evaluate", "checkpoint=run", "hydra.run.dir=other"),
        ("other", "compare", "x=my.csv", "y=my.csv", "features=[r]", "block=1", "hydra.run.dir=other"),
        ("other", "train", "-m", *CLUSTERS, "hydra.sweep.dir=other"),
    ):
        with hold(Path(folder)), pytest.raises(SystemExit, match="another run is writing to"):
            command(*arguments)
    assert metrics() == before and not list(Path("run").glob("earlier*")) and not list(Path("other").glob("[!.]*"))


def test_estimators_and_commands_meet(command, catalogue):
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    bags, columns = catalogue
    options, frame = {"model": "glrr", "num_frequencies": 8, "random_state": 0}, pd.DataFrame(columns)
    named = BagRegressor(**options, feature_names=["v", "r"], bag="group", target="mass")
    expected = named.fit(bags, columns["mass"][::30]).predict(bags)
    data = load_dataset("table", path="my.csv", bag="group", target="mass")
    for estimator, source in (named, "my.csv"), (named, frame), (BagRegressor(**options), data):
        estimator.fit(source).save("model.pt")
        assert estimator.score(source) == pytest.approx(estimator.score(bags, columns["mass"][::30]))
        for form in ("my.csv", Path("my.csv"), frame[frame.columns[::-1]], pl.DataFrame(columns), data):
            assert load("model.pt").predict(form) == pytest.approx(expected, abs=1e-5)
        command("predict", "checkpoint=model.pt", "input=my.csv")
        assert [float(row["prediction"]) for row in rows("predictions.csv")] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(SystemExit, match="trained on all of these bags"):
        command("evaluate", "checkpoint=model.pt")

    BagRegressor(**options).fit([own[["v", "r"]] for _, own in frame.groupby("group")][:30], np.arange(30)).save(
        "model.pt"
    )
    for arguments, advice in (
        (["predict", "input=my.csv"], "with bag=COLUMN"),
        (["evaluate", "dataset.path=my.csv"], "with dataset.bag=COLUMN"),
        (["evaluate", "dataset.path=my.csv", "dataset.bag=group"], "with dataset.target=COLUMN"),
    ):
        with pytest.raises(SystemExit, match=advice):
            command(*arguments, "checkpoint=model.pt")
    assert "test bags" in command(*arguments, "dataset.target=mass", "noise=none", "checkpoint=model.pt")


def test_a_users_own_files_stay_where_they_are(command):
    Path("config.yaml").write_text("mine")
    with pytest.raises(SystemExit, match=r"config\.yaml, which may not be train's own"):
        command("train", *CLUSTERS, "hydra.run.dir=.")
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_classification_with_text_labels(command, catalogue):
    _, columns = catalogue
    kinds = np.where(columns.pop("mass") > 2, "=heavy", "light").tolist()
    write_table("my.parquet", [*columns.items(), ("kind", kinds)])
    printed = command(
        "train", *TABLE, "dataset.path=my.parquet", "dataset.target=kind", "trainer.max_epochs=10", "hydra.run.dir=run"
    )
    assert metrics()["test"]["auc"] > 0.9 and "log loss" in printed and "log_loss" in metrics()["noise"][0]
    command("predict", "checkpoint=run", "input=my.csv")
    found = rows("predictions.csv")
    assert np.mean([row["prediction"].lstrip("'") == kind for row, kind in zip(found, kinds[::30], strict=True)]) > 0.8
    assert float(found[0]["probability_=heavy"]) + float(found[0]["probability_light"]) == pytest.approx(1)
    command("evaluate", "checkpoint=run", "noise=none", "hydra.run.dir=again")
    assert metrics("again")["test"] == metrics()["test"]


def test_a_file_for_each_bag_with_intervals(command, catalogue):
    bags, columns = catalogue
    for number, bag in enumerate(bags):
        write_table(f"bags/{number:02d}.csv", [("v", bag[:, 0]), ("r", bag[:, 1])])
    write_table(
        "labels.csv", [("file", [f"{number:02d}.csv" for number in range(60)]), ("mass", columns["mass"][::30])]
    )
    data = [
        "dataset=table",
        "dataset.path=bags",
        "dataset.labels=labels.csv",
        "dataset.target=mass",
        "dataset.calibration_fraction=0.25",
    ]
    command("train", *data, "model=lgrr", *QUICK, "hydra.run.dir=run")
    command("predict", "checkpoint=run", "input='bags/1*.csv'", "coverage=0.8")
    found = rows("predictions.csv")
    assert [row["file"] for row in found] == [str(number) for number in range(10, 20)]
    bounds = [[float(row[end]) for row in found] for end in ("lower", "upper")]
    np.testing.assert_allclose(bounds, load("run").predict_interval(bags[10:20], 0.8), atol=1e-4)


def test_on_gama_robust_prepares_for_no_noise_unless_told(command):
    for arguments, level in ([], 0), (["model.noise=2"], 2):
        command(
            "train", *QUICK[:1], "trainer.max_epochs=1", "noise=none", "model=robust", *arguments, "hydra.run.dir=run"
        )
        assert load("run").settings.noise == level
