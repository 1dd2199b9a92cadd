"""The command ``compare``."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from phasenet.cli import command
from phasenet.errors import InputError
from phasenet.options import Count, Fraction, Options, Seed
from phasenet.reports.comparison import column_rows, write_comparison
from phasenet.reports.text import aligned
from phasenet.schema import Schema, arrange
from phasenet.system.devices import Accelerator, choose_device
from phasenet.system.folders import claim
from phasenet.tables.dialect import Dialect
from phasenet.tables.reader import read
from phasenet.twosample import compare
from phasenet.twosample.resampling import Resamples

__all__ = ["main"]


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
    alpha: Fraction
    n_resamples: Resamples
    seed: Seed
    accelerator: Accelerator


def _read(options: _Options, dialect: Dialect) -> tuple[list[Tensor], list[str], list[str]]:
    """Return both samples, each with any group's codes as its last column, the features, and what the samples are."""
    schema = Schema(options.features, bag=options.label, tags=[options.group] if options.group else [])
    if options.x and options.y and not (options.input or options.label):
        first, second = (read(path, schema, dialect) for path in (options.x, options.y))
        names, others = first.schema.names, second.schema.names
        if len(names) != len(others):
            raise InputError(
                f"mismatched columns: {options.x} has {names} and {options.y} has {others}. "
                "Name those to compare with features=[...]"
            )
        y = arrange(second.bags.points, others + schema.tags, names + schema.tags, options.y)
        return [first.bags.points, y], names, [options.x, options.y]
    if not (options.input and options.label) or options.x or options.y:
        raise InputError("pass two files as x=FILE y=FILE, or one as input=FILE label=COLUMN")
    table = read(options.input, schema, dialect)
    labels = options.labels or sorted(table.ids)
    if len(set(labels)) != 2 or len(labels) != 2 or not set(labels) <= set(table.ids):
        raise InputError(
            f"column {options.label!r} of {options.input} has {len(table.ids)} values, such as {table.ids[:5]}: "
            "choose two of them with labels=[a,b]"
        )
    sources = [f"{options.input} where {options.label} is {label}" for label in labels]
    return [table.bags[table.ids.index(label)] for label in labels], table.schema.names, sources


@command.job
def main(config: dict[str, Any]) -> None:
    """Compare two samples, given the content of ``configs/compare.yaml``."""
    dialect, options, folder = Dialect.take(config), _Options.parse(config), command.folder()
    (x, y), names, sources = _read(options, dialect)
    result = compare(
        x[:, : len(names)],
        y[:, : len(names)],
        names=names,
        alpha=options.alpha,
        group=(x[:, -1], y[:, -1]) if options.group else None,
        block=options.block,
        n_resamples=options.n_resamples,
        rng=options.seed,
        device=choose_device(options.accelerator),
    )
    with claim(folder, "compare"):
        write_comparison(folder, result, dict(zip("xy", sources, strict=True)))
    for name, source, rows in zip("xy", sources, result.rows, strict=True):
        print(f"{name} is {source}: {rows} rows")
    print(f"\n{result}\n\n{aligned(column_rows(result))}\n\nResults are in {folder}")
