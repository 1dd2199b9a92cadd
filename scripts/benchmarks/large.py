"""The commands on data that is four times a cap on the process's memory, and a ridge fit on a million bags.

The cap is Linux's RLIMIT_DATA, which counts all that a process allocates but not the files that it maps. Resident
memory includes whatever part of those files the system has room to keep. This needs about 30 GB of disk.
"""

import argparse
import tempfile
from pathlib import Path

from timing import print_header, print_row

from benchmarks.commands import TABLE, run, write_bags

CAP, FEATURES, BAG_SIZE = 3 * 2**29, 16, 1000


def main(arguments: argparse.Namespace) -> None:
    bags = -(-4 * CAP // (8 * FEATURES * BAG_SIZE))
    brief = [*TABLE, "trainer.accelerator=cpu", "trainer.max_epochs=2", "noise.repeats=1", "noise.levels=[1]"]
    features = f"features=[{','.join(f'x{i}' for i in range(FEATURES))}]"
    commands = {
        "`train`, 2 epochs, with the conversion": ["train", *brief],
        "`evaluate`": ["evaluate", "checkpoint=run", "noise=none", "accelerator=cpu"],
        "`predict`, with its conversion": ["predict", "checkpoint=run", "input=bags.parquet", "accelerator=cpu"],
        "`compare`, with its conversion": [
            "compare",
            "x=bags.parquet",
            "y=bags.parquet",
            features,
            "block=1",
            "accelerator=cpu",
        ],
    }
    print_header(
        f"under a cap of {CAP / 2**30} GiB, on {bags * BAG_SIZE * FEATURES * 8 / 2**30:.1f} GiB of points", "seconds"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_bags(Path(folder, "bags.parquet"), bags, FEATURES, BAG_SIZE)
        for name, command in commands.items():
            print_row([name, run(folder, *command, cap=CAP)[0]])
        write_bags(Path(folder, "bags.parquet"), 1_000_000, 2, 10)
        print_row(
            [
                "`train model=plrr` on a million bags of 10 instead",
                run(folder, "train", *brief, "model=plrr", cap=CAP)[0],
            ]
        )
