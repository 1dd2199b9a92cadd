"""``python -m phasenet.compare``: do two samples differ, or is one only noisier?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from torch import Tensor

from phasenet import command, run_folder
from phasenet.devices import Accelerator, choose_device
from phasenet.errors import InputError
from phasenet.options import Count, Fraction, Options, Seed
from phasenet.reports.comparison import column_rows, write_comparison
from phasenet.reports.text import aligned
from phasenet.schema import find_column
from phasenet.tables import Columns, ReadOptions, read_table
from phasenet.twosample import compare

__all__ = ["compare_files", "main"]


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
    n_resamples: Count
    seed: Seed
    accelerator: Accelerator


def _read(options: _Options, reading: ReadOptions) -> tuple[list[Tensor], list[str], list[str]]:
    """Return both samples, each with any group's codes as its last column, the features, and what the samples are."""
    columns = Columns(options.label, options.features, tags=[options.group] if options.group else [])
    if options.x and options.y and not (options.input or options.label):
        first, second = (read_table(path, columns, reading) for path in (options.x, options.y))
        if len(first.features) != len(second.features):
            raise InputError(
                f"mismatched columns: {options.x} has {first.features} and {options.y} has {second.features}. "
                "Name those to compare with features=[...]"
            )
        order = [find_column(name, second.features, options.y) for name in first.features]
        order += range(len(order), second.bags.num_features)
        y = second.bags.points if order == sorted(order) else second.bags.points[:, order]
        return [first.bags.points, y], first.features, [options.x, options.y]
    if not (options.input and options.label) or options.x or options.y:
        raise InputError("pass two files as x=FILE y=FILE, or one as input=FILE label=COLUMN")
    table = read_table(options.input, columns, reading)
    labels = options.labels or sorted(table.ids)
    if len(set(labels)) != 2 or len(labels) != 2 or not set(labels) <= set(table.ids):
        raise InputError(
            f"column {options.label!r} of {options.input} has {len(table.ids)} values, such as {table.ids[:5]}: "
            "choose two of them with labels=[a,b]"
        )
    sources = [f"{options.input} where {options.label} is {label}" for label in labels]
    return [table.bags[table.ids.index(label)] for label in labels], table.features, sources


def compare_files(config: dict[str, Any], folder: Path) -> None:
    """Compare two samples, given the content of ``configs/compare.yaml``."""
    reading, options = ReadOptions.take(config), _Options.parse(config)
    (x, y), names, sources = _read(options, reading)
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
    run_folder.claim(folder, "compare")
    write_comparison(folder, result, dict(zip("xy", sources, strict=True)))
    for name, source, rows in zip("xy", sources, result.rows, strict=True):
        print(f"{name} is {source}: {rows} rows")
    print(f"\n{result}\n\n{aligned(column_rows(result))}\n\nResults are in {folder}")


def main(settings: DictConfig) -> None:
    """Run Hydra's job."""
    with command.reporting_errors():
        compare_files(command.plain(settings, "compare"), Path(HydraConfig.get().runtime.output_dir))


if __name__ == "__main__":
    command.run("compare", main)
