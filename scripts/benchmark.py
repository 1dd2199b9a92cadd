"""Time phasenet through each interface, beside its peers in the same run. All inputs are simulated.

python scripts/benchmark.py [PART ...] [--data FOLDER] [--device cuda]

The parts ridge and epoch read simulated/*.parquet from the data folder. On a GPU, kernels uses KeOps if it is there.
"""

import argparse
import importlib
from pathlib import Path

import torch

PARTS = ["kernels", "epoch", "ridge", "interfaces", "reading", "overheads", "commands", "large"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if not set(parts) <= set(PARTS) or (arguments.data is None and {"ridge", "epoch"} & set(parts)):
        parser.error(f"the parts are {', '.join(PARTS)}, and ridge and epoch need --data")
    hardware = torch.cuda.get_device_name() if arguments.device == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{hardware}, torch {torch.__version__}")
    for part in parts:
        importlib.import_module(f"benchmarks.{part}").main(arguments)


if __name__ == "__main__":
    main()
