"""The reader beside Polars reading and regrouping the same table, and beside each field's library reading its file."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata
import flowio
import numpy as np
import polars as pl
from astropy.table import Table
from scipy.sparse import csr_matrix

from benchmarks.interfaces import BAG_SIZE, Runners, measure, points
from phasenet.schema import Schema
from phasenet.tables.reader import read

LABELLED, BY_FILE = Schema(None, ["y"], "bag"), Schema(None, bag=None)


def _frame(rows: int) -> pl.DataFrame:
    number = np.arange(rows) // BAG_SIZE
    return pl.DataFrame(points(rows).round(6)).with_columns(bag=number, y=number / 8)


def _regrouped(load: Callable, path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = load(path)
    if not frame["bag"].is_sorted():
        frame = frame.sort("bag", maintain_order=True)
    sizes = frame["bag"].rle().struct.field("len").to_numpy()
    return frame.drop("bag", "y").to_numpy(order="c"), frame["y"].to_numpy()[sizes.cumsum() - 1]


def table(kind: str, shuffled: bool, rows: int, folder: Path) -> Runners:
    frame, path = _frame(rows).sample(fraction=1, shuffle=shuffled, seed=0), folder / f"bags.{kind}"
    getattr(frame, f"write_{kind}")(path)
    return {"": partial(read, path, LABELLED), "Polars": partial(_regrouped, getattr(pl, f"read_{kind}"), path)}


def csv_files(scan: bool, rows: int, folder: Path) -> Runners:
    paths = [folder / f"{number}.csv" for number in range(max(2, rows // 4000))]
    for path in paths:
        _frame(rows // len(paths)).drop("bag", "y").write_csv(path)

    def scanned() -> tuple[object, np.ndarray]:
        frame = pl.scan_csv(paths, include_file_paths="file").collect()
        return frame["file"].rle(), frame.drop("file").to_numpy(order="c")

    def one_by_one() -> np.ndarray:
        return np.concatenate([pl.read_csv(path).to_numpy(order="c") for path in paths])

    return {"": partial(read, folder, BY_FILE)} | ({"one scan": scanned} if scan else {"one by one": one_by_one})


def fits(rows: int, folder: Path) -> Runners:
    Table(_frame(rows).to_numpy(structured=True)).write(path := folder / "bags.fits")
    return {"": partial(read, path, LABELLED), "`Table.read`": partial(Table.read, path)}


def fcs(mixed: bool, rows: int, folder: Path) -> Runners:
    paths, values = (
        [folder / f"{number}.fcs" for number in range(max(2, rows // 50_000))],
        points(min(rows // 2, 50_000)),
    )
    names = [f"FL{k}-A" for k in range(values.shape[1])]
    spill = ",".join(map(str, [len(names), *names, *(0.9 * np.eye(len(names)) + 0.1).ravel()]))
    for path in paths:
        with path.open("wb") as file:
            flowio.create_fcs(
                file, values.ravel().tolist(), names, metadata_dict={"spillover": spill} if mixed else None
            )
    return {
        "": partial(read, folder, BY_FILE),
        "`as_array`": lambda: [flowio.FlowData(own).as_array() for own in paths],
    }


def h5ad(store: Callable, rows: int, folder: Path) -> Runners:
    values, obs = points(rows).astype(np.float32), _frame(rows).select("bag", "y").to_pandas().rename(index=str)
    anndata.AnnData(store(values * (values > 2)), obs).write_h5ad(path := folder / "bags.h5ad")
    return {"": partial(read, path, LABELLED), "`read_h5ad`": partial(anndata.read_h5ad, path)}


TASKS = {
    "CSV": partial(table, "csv", False),
    "Parquet": partial(table, "parquet", False),
    "Parquet, rows shuffled": partial(table, "parquet", True),
    "a CSV for each bag": partial(csv_files, False),
    "the same": partial(csv_files, True),
    "FITS": fits,
    "an FCS file for each bag": partial(fcs, False),
    "the same, compensated": partial(fcs, True),
    "h5ad, dense": partial(h5ad, np.asarray),
    "h5ad, sparse": partial(h5ad, csr_matrix),
}


def main(arguments: argparse.Namespace) -> None:
    measure(TASKS)
