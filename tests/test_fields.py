"""Astronomers' and cytometrists' files, written by their fields' own libraries."""

import csv
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csc_matrix, csr_matrix

import phasenet
from phasenet.datasets import load_dataset
from phasenet.errors import InputError
from phasenet.estimators import BagRegressor
from phasenet.schema import Schema
from phasenet.tables import packing
from phasenet.tables.dialect import Dialect
from phasenet.tables.reader import read

fits, tables, flowio, anndata, pd = map(
    pytest.importorskip, ["astropy.io.fits", "astropy.table", "flowio", "anndata", "pandas"]
)

POINTS = np.array([[1.5, 7], [2.5, np.nan], [3.5, 9], [4.5, 3]])
SPILL = np.array([[1, 0.25], [0.5, 1]])


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def catalogue():
    table = tables.Table({"Name": ["A 1", "A 1", "B", "B"], "v": POINTS[:, 0], "y": [0.5, 0.5, 2, 2]})
    table["n"], table["v"].unit = np.ma.masked_equal([7, -1, 9, 3], -1), "km/s"
    return table


def check(source, points=POINTS, **options):
    data = load_dataset("table", path=source, **{"bag": "name", "target": "y", **options})
    assert data.ids == ["A 1", "B"] and data.targets[:, 0].tolist() == [0.5, 2]
    np.testing.assert_allclose(data.bags.points, points)
    return data


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[(name, "fits") for name in ("a.fits", "a.fits.gz")],
        *[(name, "ascii.ecsv") for name in ("a.ecsv", "a.csv")],
        *[(name, "ascii.ipac") for name in ("a.tbl", "a.txt")],
        *[(name, "votable") for name in ("a.vot", "a.xml")],
        *[("a.dat", f"ascii.{kind}") for kind in ("basic", "commented_header", "fixed_width", "tab", "mrt")],
    ],
)
def test_whatever_astropy_writes(name, kind):
    catalogue().write(name, format=kind)
    check(name)


def test_astropy_tables_in_python():
    check(catalogue())
    check(tables.QTable(catalogue()))
    bags = read(list(catalogue().group_by("Name").groups), Schema(["n", "v"], gaps=None)).bags
    np.testing.assert_array_equal(bags.points, POINTS[:, ::-1])


def test_a_change_of_unit_is_refused():
    schema, other = check(catalogue()).schema, catalogue()
    other["v"].unit = "m/s"
    catalogue().write("a.fits")
    other.write("b.fits")
    assert len(read("a.fits", schema).bags) == 2
    for source, own in (other, schema), ("*.fits", Schema(["v"], bag="name")):
        with pytest.raises(InputError, match=r"'v' is in m / s, but .* km / s"):
            read(source, own)


def test_fits_extensions_vectors_and_nulls():
    def columns(text, *more):
        own = catalogue()
        return [
            fits.Column("name", "A3" if text else "3A", array=own["Name"]),
            fits.Column("y", "D", array=own["y"]),
            *more,
        ]

    scaled = fits.BinTableHDU.from_columns(
        columns(False, fits.Column("n", "I", null=-9, array=[12, -9, 16, 4])), name="scaled"
    )
    scaled.header.update(TSCAL3=0.5, TZERO3=1)
    vectors = fits.BinTableHDU.from_columns(columns(False, fits.Column("mag", "2E", array=POINTS)), name="vectors")
    text = fits.TableHDU.from_columns(
        columns(True, fits.Column("n", "I4", null="-9", array=[7, -9, 9, 3])), name="text"
    )
    members = fits.Column("v", "PD()", array=[POINTS[:1, 0], POINTS[1:, 0]])
    ragged = fits.BinTableHDU.from_columns(
        [fits.Column("name", "3A", array=["A 1", "B"]), fits.Column("y", "D", array=[0.5, 2]), members]
    )
    fits.HDUList([fits.PrimaryHDU(), scaled, vectors, text, ragged]).writeto("a.fits")
    check("a.fits", POINTS[:, 1:], part="Scaled")
    check("a.fits", POINTS[:, 1:], part=3)
    assert check("a.fits", features=["mag"]).schema.names == ["mag_0", "mag_1"]
    assert check("a.fits", POINTS[:, :1], part=4).bags.sizes.tolist() == [1, 3]
    for part, message in (None, r"\['SCALED', 'VECTORS', 'TEXT', '4'\].*dataset.part"), (0, "no table called '0'"):
        with pytest.raises(InputError, match=message):
            check("a.fits", part=part)


def write_fcs(path, signal, markers=("CD3", "CD4"), **keywords):
    events = np.column_stack([np.arange(len(signal)), signal @ SPILL])
    keywords = {"spillover": "2,FITC-A,PE-A," + ",".join(map(str, SPILL.ravel())), **keywords}
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("wb") as file:
        flowio.create_fcs(file, events.ravel().tolist(), ["Time", "FITC-A", "PE-A"], ["", *markers], keywords)


def test_fcs_is_scaled_and_compensated():
    def events(features=None, **options):
        return read("a.fcs", Schema(features, bag=None), Dialect.of(**options))

    signal = np.array([[1.0, 2], [3, 0], [0, 1]])
    write_fcs("a.fcs", signal)
    assert events().schema.names == ["CD3", "CD4"] and "spillover matrix was compensated" in events().remarks[0]
    np.testing.assert_allclose(
        events(["pe-a", "cd3", "time"]).bags.points, [[2, 1, 0], [0, 3, 1], [1, 0, 2]], atol=1e-6
    )
    np.testing.assert_allclose(events(compensate=False).bags.points, signal @ SPILL)

    write_fcs("a.fcs", signal, ("-", "-"), p2g="2", p3r="4")
    Path("a.fcs").write_bytes(Path("a.fcs").read_bytes().replace(b"$P3E/0,0", b"$P3E/2,0"))
    stored = signal @ SPILL
    linear = np.column_stack([stored[:, 0] / 2, 10 ** (2 * stored[:, 1] / 4)])
    np.testing.assert_allclose(events().bags.points, linear @ np.linalg.inv(SPILL))
    assert events().schema.names == ["FITC-A", "PE-A"] and len(events().applied) == 3

    write_fcs("a.fcs", signal, spillover="2,FITC-A,APC-A,1,0.5,0,1")
    with pytest.raises(InputError, match=r"does not fit its channels.*compensate=false"):
        events()
    Path("a.fcs").write_bytes(Path("a.fcs").read_bytes().replace(b"$TOT/3", b"$TOT/4"))
    with pytest.raises(InputError, match="should hold 4 events"):
        events()


def test_a_folder_of_fcs_files_to_predictions(command, monkeypatch):
    monkeypatch.setattr(packing, "MEMORY_BYTES", 10_000)  # as if it were larger than memory
    rng = np.random.default_rng(0)
    for i in range(40):
        write_fcs(f"tubes/{i}.fcs", rng.exponential([1 + 2 * (i % 2), 1], (100, 2)))
    Path("tubes/labels.csv").write_text("file,status\n" + "".join(f"{i}.fcs,{'ab'[i % 2]}\n" for i in range(40)))
    options = [
        "dataset.path=tubes",
        "dataset.labels=tubes/labels.csv",
        "dataset.target=status",
        "dataset.compensate=false",
    ]
    assert "no compensation" in command("train", *options, "model=glrr", "noise=none", "hydra.run.dir=run")
    assert "no compensation" in command("predict", "checkpoint=run", "input=tubes/*.fcs")
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    assert [row["prediction"] for row in rows] == ["ab"[int(row["file"]) % 2] for row in rows] and len(rows) == 40


@pytest.mark.parametrize("store", [np.float32, csr_matrix, csc_matrix])
def test_anndata(store):
    x = np.nan_to_num(POINTS)
    obs = pd.DataFrame(
        {"name": pd.Categorical(catalogue()["Name"]), "y": catalogue()["y"], "depth": [4, 3, 2, 5]}, list("abcd")
    )
    data = anndata.AnnData(
        store(x), obs, pd.DataFrame(index=["CD3", "CD4"]), layers={"counts": store(2 * x)}, obsm={"X_pca": 3 * x}
    )
    data.write_h5ad("a.h5ad")
    for source in ("a.h5ad", data, anndata.read_h5ad("a.h5ad", backed="r")):
        assert check(source, x).schema.names == ["CD3", "CD4"]
        check(source, np.c_[2 * x[:, 1], obs["depth"]], part="counts", features=["CD4", "depth"])
        assert check(source, 3 * x, part="obsm/X_pca").schema.names == ["X_pca_0", "X_pca_1"]
        with pytest.raises(InputError, match="one of X, layers/counts, obsm/X_pca"):
            check(source, part="raw")
    assert read([data[:2], data[2:]], Schema(["CD4"])).bags.points.tolist() == x[:, 1:].tolist()


def test_a_model_remembers_its_layer():
    rng = np.random.default_rng(0)
    y = rng.uniform(1, 3, 60).repeat(50)
    obs = pd.DataFrame({"bag": np.arange(60).repeat(50), "y": y}, np.arange(3000).astype(str))
    data = anndata.AnnData(rng.normal(size=(3000, 1)), obs, layers={"counts": rng.exponential(y)[:, None]})
    bags = load_dataset("table", path=data, bag="bag", target="y", part="counts")
    BagRegressor("glrr", random_state=0).fit(bags).save("model.pt")
    model = phasenet.load("model.pt")
    np.testing.assert_array_equal(model.predict(data), model.predict(bags))
    with pytest.raises(InputError, match="has part=X, but the model was trained with layers/counts"):
        model.predict(load_dataset("table", path=data, bag="bag", target="y"))


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.fits", "astropy.io.fits", "astro"), ("a.fcs", "flowio", "cyto")]
)
def test_a_missing_extra_is_named(name, module, extra, monkeypatch):
    Path(name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install 'phasenet-bags\[{extra}\]'"):
        check(name)
