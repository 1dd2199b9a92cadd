"""The same three bags in every form that the reader takes, small or larger than memory."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from scipy.io import savemat
from scipy.sparse import csr_array, csr_matrix

from phasenet import Bags
from phasenet.datasets import load_dataset, load_split
from phasenet.errors import InputError
from phasenet.schema import Schema
from phasenet.tables import packing, rows, sheet
from phasenet.tables.dialect import Dialect
from phasenet.tables.reader import read as read_table
from phasenet.tables.writer import write_table

POINTS = np.arange(12.0).reshape(6, 2) ** 1.5
BAG, Y = np.repeat([7, 3, 5], 2), np.repeat([0.5, 1.5, 2.5], 2)
COLUMNS = {"id": BAG, "a": POINTS[:, 0], "b": POINTS[:, 1], "y": Y}
MATRIX = np.column_stack(list(COLUMNS.values()))


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(path, ids=("7", "3", "5"), **options):
    data = load_dataset("table", path=path, **{"bag": "id", "target": "y", **options})
    assert (
        data.ids == list(ids)
        and data.bags.sizes.tolist() == [2, 2, 2]
        and data.targets[:, 0].tolist() == [0.5, 1.5, 2.5]
    )
    np.testing.assert_allclose(data.bags.points, POINTS, rtol=1e-15)


def test_numpy_files():
    np.save("matrix.npy", MATRIX)
    check("matrix.npy", bag=0, target=3)
    np.save(
        "records.npy",
        np.rec.fromarrays(COLUMNS.values(), names=list(COLUMNS)).astype([(name, ">f8") for name in COLUMNS]),
    )
    check("records.npy")
    np.savez("named.npz", id=BAG.astype(str), x=POINTS, y=Y, other=np.ones(4))
    check("named.npz", features=["x_0", "x_1"])
    with pytest.raises(InputError, match=r"different numbers of rows .*other \(4,\)"):
        check("named.npz")
    np.savez("dense.npz", x=POINTS.reshape(3, 2, 2), y=Y[::2])
    check("dense.npz", "012", bag="bag")
    for odd in {"a": POINTS[:, 0] * 1j}, {"id": np.array([b"\xe9"] * 6)}:
        np.savez("odd.npz", **COLUMNS | odd)
        with pytest.raises(InputError, match="neither real numbers nor UTF-8"):
            check("odd.npz")
    np.save("objects.npy", np.array([{}], object))
    with pytest.raises(InputError, match="Python objects"):
        check("objects.npy")


def test_mat_files():
    savemat("vectors.mat", {**COLUMNS, "id": BAG.astype(str).astype(object)})
    check("vectors.mat", features=["a", "b"])
    savemat("two.mat", {"table": MATRIX, "other": np.eye(3)})
    check("two.mat", part="table", bag=0, target=3)
    with h5py.File("new.mat", "w", userblock_size=512) as file:  # as MATLAB 7.3 lays it out
        file.update({"id": BAG[None], "x": POINTS.T, "y": Y[:, None]})
    with open("new.mat", "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    check("new.mat")


def test_hdf5_with_fill_values_and_packing():
    with h5py.File("data.h5", "w") as file:
        group = file.create_group("survey")
        group.update({"id": np.r_[BAG, 5].astype("S"), "a": np.r_[POINTS[:, 0], 9.97e36], "b": np.r_[POINTS[:, 1], 1]})
        group["y"] = np.r_[2 * Y - 1, 4].astype(np.int16)
        group["a"].attrs["_FillValue"] = 9.97e36
        group["y"].attrs.update(scale_factor=0.5, add_offset=0.5)
    check("data.h5", part="survey", drop_missing=True)
    assert load_dataset("table", path="data.h5", bag="survey/id", target="survey/y").gaps == {"survey/a": 1 / 7}


RAGGED = [POINTS[:1], POINTS[1:4], POINTS[4:]]


def cells(items):
    found = np.empty(len(items), object)
    found[:] = list(items)
    return found


def check_ragged(path, width=2, **options):
    data = load_dataset("table", path=path, **{"bag": "bag", "target": "y", **options})
    assert [bag.tolist() for bag in data.bags] == [bag[:, :width].tolist() for bag in RAGGED]
    assert data.targets[:, 0].tolist() == [0.5, 1.5, 2.5]


def test_ragged_arrays_are_bags():
    y = Y[::2]
    savemat("cells.mat", {"x": cells(RAGGED), "y": y})
    check_ragged("cells.mat")
    savemat("turned.mat", {"x": cells([bag.T for bag in RAGGED]), "y": cells(y), "id": cells("abc")})
    check_ragged("turned.mat", bag="id")
    savemat("pairs.mat", {"data": np.stack([cells(RAGGED), cells(y)], 1)})
    check_ragged("pairs.mat", target="data_1")
    savemat("structs.mat", {"bags": np.rec.fromarrays([cells(RAGGED), y], names=["x", "y"])})
    check_ragged("structs.mat")
    savemat(
        "nested.mat", {"set": {"x": POINTS, "y": np.repeat(y, [1, 3, 2]), "about": {"bag": list("abbbcc"), "n": 3}}}
    )
    check_ragged("nested.mat", features=["x"])
    with h5py.File("ragged.h5", "w") as file:
        file.create_dataset("x", data=cells([bag[:, 0] for bag in RAGGED]), dtype=h5py.vlen_dtype(float))
        file["y"] = y
    check_ragged("ragged.h5", 1)
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        references = [file.create_dataset(f"#refs#/{i}", data=bag.T).ref for i, bag in enumerate(RAGGED)]
        file.update({"x": np.array([references], h5py.ref_dtype), "y": y[None]})
    with open("new.mat", "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    check_ragged("new.mat")
    for odd, message in (np.empty((0, 0)), "is empty in row 3"), (np.ones((4, 5)), "the same features"):
        savemat("odd.mat", {"x": cells([*RAGGED[:2], odd]), "y": y})
        with pytest.raises(InputError, match=message):
            check_ragged("odd.mat")


@pytest.mark.parametrize(("kind", "name"), [("NETCDF4", "a.nc"), ("NETCDF3_CLASSIC", "a.nc"), ("NETCDF4", "a.h5")])
def test_netcdf_conventions(kind, name):
    with pytest.importorskip("netCDF4").Dataset(name, "w", format=kind) as file:
        file.createDimension("row", 4)
        for key, values in {"id": [1, 1, 2, 2], "a": [40000 - 2**16, 7, 8, 9], "b": [1, 2, 3, 99]}.items():
            file.createVariable(key, "i2", "row")[:] = values
        file["a"].setncatts({"_Unsigned": "true", "scale_factor": 0.01})
        file["b"].valid_range = np.int16([0, 50])
    data = read_table(name, Schema(["a", "b"], bag="id", gaps=None))
    np.testing.assert_allclose(data.bags.points, [[400, 1], [0.07, 2], [0.08, 3], [0.09, np.nan]])


def test_spreadsheets():
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me first"])
    page = book.create_sheet("data")
    for row in (["A title"], [], ["ID", "A", "B", "Y"], *MATRIX[:3].tolist(), [], *MATRIX[3:].tolist()):
        page.append(row)
    book.save("book.xlsx")
    check("book.xlsx")
    book.copy_worksheet(page)["D5"] = "#DIV/0!"
    book.save("book.xlsx")
    check("book.xlsx", part="data")
    for part, message in (None, "choose one with the option dataset.part"), ("data Copy", "sheet 'data Copy', row 5"):
        with pytest.raises(InputError, match=message):
            check("book.xlsx", part=part)


def test_data_frames():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    frame = pd.DataFrame(COLUMNS, index=[9, 2, 4, 1, 0, 8])
    kinds = [
        frame,
        frame.astype(">f8"),
        frame.astype(pd.SparseDtype(float, 0)),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
    ]
    for table in [*kinds, frame.to_records(index=False)]:
        check(table)
        assert read_table([table, table], Schema(["b", "a"])).bags[1].tolist() == POINTS[:, ::-1].tolist()


def test_sparse_and_big_endian_bags():
    for convert in csr_array, csr_matrix, lambda x: x.astype(">f8"), lambda x: torch.tensor(x).to_sparse():
        assert Bags.from_list([convert(bag) for bag in RAGGED]).points.tolist() == POINTS.tolist()


@pytest.mark.parametrize(
    "ending",
    ["npy", "npz", "mat", "h5", "xlsx", "parquet", "csv.gz", "docx", "nc", "fits", "vot", "ecsv", "fcs", "h5ad"],
)
def test_damaged_files_are_named(ending, tmp_path):
    for content in (b"", b"PK\x03\x04 not what its name says"):
        (tmp_path / f"bad.{ending}").write_bytes(content)
        with pytest.raises(InputError, match=f"bad.{ending}"):
            check(f"bad.{ending}")


def test_folders_patterns_and_a_table_of_labels():
    for number, name in enumerate(["001", "002", "010"]):
        own = slice(2 * number, 2 * number + 2)
        write_table(f"bags/{name}.csv", [(key, COLUMNS[key][own]) for key in ("ab", "ba")[number % 2]])
        write_table(f"shards/{name}.parquet", [(key, cells[own]) for key, cells in COLUMNS.items()])
    write_table("labels.csv", [("File", ["010", "extra", "002", "001"]), ("y", [2.5, 9, 1.5, 0.5])])
    check("bags", ["001", "002", "010"], bag=None, labels="labels.csv")
    check("shards/*.parquet")
    write_table("labels.csv", [("id", [3, 5]), ("y", [1.5, 2.5])])
    with pytest.raises(InputError, match="no row for 1 of the bags, such as '7'"):
        check("shards", labels="labels.csv")


def test_labels_decide_the_task_only_if_they_are_flags_or_text():
    def load(labels, **options):
        write_table("a.csv", [*list(COLUMNS.items())[:3], ("y", np.repeat(labels, 2).tolist())])
        return load_dataset("table", path="a.csv", bag="id", target="y", **options)

    assert load(["b", "a", "b"]).targets[:, 0].tolist() == [1, 0, 1]
    assert load([0, 1, 0], task="regression").schema.classes == [] and load([0, 1, 0]).schema.classes == ["0", "1"]
    assert load(["1", "1.0", "0"], task="classification").schema.classes == ["0", "1"]
    assert load(["1", "-9", "0"], task="classification", missing=[-9], drop_missing=True).ids == ["7", "5"]
    for labels, message in (
        (["a", "NA", "b"], "missing"),
        (["a", "A", "b"], "letter case"),
        (["$1", "$2", "$3"], "not a number"),
    ):
        with pytest.raises(InputError, match=message):
            load(labels)
    with pytest.raises(InputError, match=r"'about 2', which is not a number.*task=classification"):
        load(["1", "about 2", "3"])


def test_a_column_gives_the_split():
    def load(parts, **options):
        write_table(
            "a.csv",
            [("id", range(30)), ("x", range(30)), ("y", range(30)), ("part", parts), ("site", np.arange(30) // 4)],
        )
        return load_split("table", path="a.csv", bag="id", target="y", features=["x"], split="part", **options)

    split = load(["Train"] * 20 + ["val"] * 4 + ["test"] * 6, group="site")
    assert (split.validation.ids, split.test.index.tolist()) == (["20", "21", "22", "23"], list(range(24, 30)))
    assert sorted(load(["train"] * 25 + ["test"] * 5).fitting.index) == list(range(25))
    for parts, message in (
        (["train"] * 29 + ["tset"], "'tset' for bag '29'"),
        (["train"] * 29 + ["test"], "different parts"),
    ):
        with pytest.raises(InputError, match=message):
            load(parts, group="site")


@pytest.mark.parametrize("scattered", [False, True])
def test_large_tables_are_converted_once(scattered, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    bag, x = rng.integers(50, size=300_000), rng.normal(size=300_000)
    bag = bag if scattered else np.sort(bag)

    def read():
        return read_table("big.parquet", Schema(["x"], ["y"], "id", "site"), Dialect.of())

    def write():
        write_table("big.parquet", [("id", bag), ("x", x), ("y", bag / 2), ("site", bag // 9)])

    write()
    expected, finish, conversions = read(), rows._Reading.finish, []
    monkeypatch.setattr(packing, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(sheet, "BLOCK_VALUES", 2**18)
    monkeypatch.setattr(rows._Reading, "finish", lambda *arguments: conversions.append(1) or finish(*arguments))
    with ThreadPoolExecutor(2) as pool:
        tables = [*pool.map(lambda _: read(), range(2)), read()]
    assert len(conversions) == 1 and len(pickle.dumps(tables[0].bags)) < 10_000
    for table in tables:
        assert isinstance(table.bags, packing.MappedBags) and table.bags.points.equal(expected.bags.points)
        assert (table.ids, table.schema, table.note) == (expected.ids, expected.schema, expected.note)
        assert (table.targets == expected.targets).all() and (table.groups == expected.groups).all()

    x[0] = 99
    write()
    assert read().bags.points[0] == 99 and len(list(tmp_path.glob("cache/phasenet/tables/*/*"))) == 1
    x[-1] = np.nan
    write()
    with pytest.raises(InputError, match="row 300000"):
        read()
    assert not list(tmp_path.glob("cache/phasenet/tables/*/*"))


@pytest.mark.parametrize("seed", range(8))
def test_gaps_are_dropped_alike_in_memory_on_disk_and_from_a_frame(seed, monkeypatch):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(seed)
    bag = rng.integers(400, size=20_000)
    bag = np.sort(bag) if seed % 2 else bag
    frame = pd.DataFrame(
        {"id": bag.astype(str), "y": bag / 2, **dict(zip("ab", rng.normal(size=(2, len(bag))), strict=True))}
    )
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    frame.loc[5000:9000, "a"] = np.nan  # whole batches and bags
    frame.to_parquet("gaps.parquet")
    monkeypatch.setattr(sheet, "BLOCK_VALUES", 4 * int(rng.choice([1024, 4096])))
    monkeypatch.setattr(packing, "MEMORY_BYTES", [2**27, 50_000][seed // 2 % 2])
    source = frame if seed // 4 else "gaps.parquet"
    table = read_table(source, Schema(["a", "b"], ["y"], "id"), Dialect.of(drop_missing=True))
    expected = {name: rows[["a", "b"]].to_numpy().tolist() for name, rows in frame.dropna().groupby("id")}
    assert dict(zip(table.ids, (own.tolist() for own in table.bags), strict=True)) == expected
    assert table.ids == [name for name in frame["id"].dropna().unique() if name in expected]
    assert table.targets[:, 0].tolist() == [int(name) / 2 for name in table.ids]
    assert f" {len(frame) - len(frame.dropna())} rows with a missing" in table.note


def test_limits_are_named(monkeypatch):
    np.savez("a.npz", **COLUMNS)
    for limit, message in (
        ("tables.rows.MOST_BAGS", "limit of 2 bags"),
        ("tables.dataset.LARGEST_BAG", "limit of 2 values"),
    ):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=message):
            patch.setattr(f"phasenet.{limit}", 2)
            check("a.npz")


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint64(), pa.float32(), pa.large_string(), pa.string_view(), pa.decimal128(25, 0)], ids=str
)
def test_bag_columns_of_any_type_across_files(kind):
    for number, chosen in enumerate([[0, 2, 4], [1], [3, 5]]):
        own = pa.array(BAG[chosen]).cast(pa.string() if number == 1 or kind == pa.string_view() else kind)
        own = own.cast(kind) if kind == pa.string_view() else own
        frame = pa.table({name: own if name == "id" else cells[chosen] for name, cells in COLUMNS.items()})
        pq.write_table(frame, f"part{number}.parquet")
    check("part*.parquet")


def test_columns_that_cannot_be_names_or_numbers():
    for odd, message in (pa.array([[1]] * 6), "cannot serve as names"), (pa.nulls(6), "row 1, column 'id' is empty"):
        with pytest.raises(InputError, match=message):
            check(pa.table({**COLUMNS, "id": odd}))
    with pytest.raises(InputError, match=r"'y' holds list"):
        check(pa.table({**COLUMNS, "y": pa.array([[1]] * 6)}))
    check(pa.table({**COLUMNS, "y": Y.astype(np.float16)}))
    views = pa.DictionaryArray.from_arrays([0, 0, 1, 1, 2, 2], pa.array(["7", "3", "5"], pa.string_view()))
    check(pa.table({**COLUMNS, "id": views}))  # as Polars hands over a categorical column
