"""The command ``compare``."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from torch import Tensor

from phasenet.cli import command
from phasenet.errors import InputError, NotANumber
from phasenet.ops.tensors import BLOCK_VALUES
from phasenet.options import Count, Fraction, Options, Seed
from phasenet.reports.comparison import column_rows, write_comparison
from phasenet.reports.predictions import source_columns
from phasenet.reports.text import aligned
from phasenet.schema import SOURCE, Schema, arrange, composed
from phasenet.system.devices import Accelerator, choose_device
from phasenet.system.folders import claim
from phasenet.tables.dataset import Dataset
from phasenet.tables.dialect import Dialect
from phasenet.tables.formats import find_files, open_sheet
from phasenet.tables.reader import read
from phasenet.tables.sheet import Sheet, as_arrow
from phasenet.tables.writer import check_output, write_blocks
from phasenet.twosample import Comparison, compare
from phasenet.twosample.grouping import named_like_an_id
from phasenet.twosample.resampling import Resamples

__all__ = ["main"]

SCORE = "difference_score"
MOST_OTHERS, FIRST_ROWS, FEWEST_IDS = 16, 20_000, 5
_NUMBER = re.compile(r"\W*\d")


@dataclass(frozen=True)
class _Options(Options):
    x: str | None
    y: str | None
    input: str | None
    label: str | None
    labels: list[str] | None
    features: list[str] | None
    group: str | None
    block: Count | None
    weight: str | None
    scale: Any
    scores: str | None
    alpha: Fraction
    n_resamples: Resamples
    seed: Seed
    accelerator: Accelerator


def _title(source: str, data: Dataset) -> str:
    return source + f" ({'; '.join(data.applied)})" * bool(data.applied)


def _read(options: _Options, dialect: Dialect) -> tuple[list[Tensor], list[str], list[str]]:
    """Return both samples, each with any group's codes as its last column, the features, and what the samples are."""
    schema = Schema(options.features, bag=options.label, tags=[options.group] if options.group else [])
    if options.x and options.y and not (options.input or options.label):
        first = read(options.x, schema, dialect)
        second = read(options.y, replace(schema, reading=first.schema.reading), dialect)
        names, others = first.schema.names, second.schema.names
        if len(names) != len(others):
            raise InputError(
                f"mismatched columns: {options.x} has {names} and {options.y} has {others}. "
                "Name those to compare with features=[...]"
            )
        y = arrange(second.bags.points, others + schema.tags, names + schema.tags, options.y)
        return [first.bags.points, y], names, [_title(options.x, first), _title(options.y, second)]
    if not (options.input and options.label) or options.x or options.y:
        raise InputError("pass two files as x=FILE y=FILE, or one as input=FILE label=COLUMN")
    table = read(options.input, schema, dialect)
    labels = [composed(label) for label in options.labels or sorted(table.ids)]
    if len(set(labels)) != 2 or len(labels) != 2 or not set(labels) <= set(table.ids):
        raise InputError(
            f"column {options.label!r} of {options.input} has {len(table.ids)} values, such as {table.ids[:5]}: "
            "choose two of them with labels=[a,b]"
        )
    sources = [_title(f"{options.input} where {options.label} is {label}", table) for label in labels]
    return [table.bags[table.ids.index(label)] for label in labels], table.schema.names, sources


def _unused_ids(sheet: Sheet, used: list[str]) -> list[str]:
    """Return the other columns whose first cells repeat, and which hold text or are named like an id."""
    taken = set(map(sheet.find, used))
    others = [i for i, name in enumerate(sheet.names) if name and i not in taken]
    others.sort(key=lambda position: not named_like_an_id(sheet.names[position]))
    found = []
    for position in others[:MOST_OTHERS]:
        try:
            cells = as_arrow(next(sheet.batches([position], ())).columns[0])
        except InputError:  # a column that is not compared need not be readable
            continue
        name, values = sheet.names[position], [str(cell) for cell in cells[:FIRST_ROWS].to_pylist()]
        if named_like_an_id(name) or (len(set(values)) >= FEWEST_IDS and not _NUMBER.match(values[0])):
            found += [name] * (1 < len(set(values)) <= len(values) / 2)
    return found


def _write_scores(path: Path, result: Comparison, options: _Options, dialect: Dialect) -> None:
    """Read the samples again, with each row's source, and score them a block at a time."""
    features, files = (
        [*(column.name for column in result.columns), SOURCE],
        [find_files(own or options.input or "") for own in (options.x, options.y)],
    )
    samples = _read(replace(options, features=features, group=None), dialect)[0]
    write_blocks(
        path,
        (
            [
                ("sample", pa.repeat(name, len(block))),
                *source_columns(block[:, -1].numpy(), own, max(map(len, files)) > 1),
                (SCORE, result.row_scores(block[:, :-1])),
            ]
            for name, sample, own in zip("xy", samples, files, strict=True)
            for block in sample.split(max(1, BLOCK_VALUES // len(features)))
        ),
    )


@command.job
def main(config: dict[str, Any]) -> None:
    """Compare two samples, given the content of ``configs/compare.yaml``."""
    scores = None if config["scores"] is None else command.path(config, "scores")
    dialect, options, folder = Dialect.take(config), _Options.parse(config), command.folder()
    if options.weight is not None:
        raise InputError(
            f"weight={options.weight} cannot be used: the tests count every row once. Leave that column out"
        )
    if scores:
        check_output("scores", scores, ["sample", "row", SCORE])
    try:
        (x, y), names, sources = _read(options, dialect)
    except NotANumber as error:
        advice = (
            f"If it names each row's subject, set group={error.column}. Otherwise leave it out, with features=[...]"
        )
        raise InputError(f"{error}. {advice}") from None
    result = compare(
        x[:, : len(names)],
        y[:, : len(names)],
        names=names,
        alpha=options.alpha,
        group=(x[:, -1], y[:, -1]) if options.group else None,
        block=options.block,
        scale=options.scale,
        n_resamples=options.n_resamples,
        rng=options.seed,
        device=choose_device(options.accelerator),
    )
    if options.group is None and options.block is None:
        used = [*names, *filter(None, [options.label])]
        with open_sheet(find_files(options.x or options.input or "")[0], used, dialect) as sheet:
            result = result.with_ids(_unused_ids(sheet, used))
    with claim(folder, "compare"):
        write_comparison(folder, result, dict(zip("xy", sources, strict=True)))
    if scores:
        _write_scores(scores, result, options, dialect)
    for name, source, rows in zip("xy", sources, result.rows, strict=True):
        print(f"{name} is {source}: {rows} rows")
    print(f"\n{result}\n\n{aligned(column_rows(result))}\n\nResults are in {folder}")
