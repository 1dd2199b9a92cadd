"""The benchmark data, given the folder that holds it."""

from pathlib import Path

from phasenet.datasets import Split, load_split

# Both files are simulated. They are frozen, so that figures do not move when the package's simulators do.
SIMULATED = {"reflectance": "aod", "clusters": "log_mass"}


def simulated_split(folder: Path, name: str, split_seed: int = 0) -> Split:
    """Split ``simulated/<name>.parquet`` as ``train`` would."""
    path = folder / "simulated" / f"{name}.parquet"
    return load_split("table", path=str(path), bag="bag", target=SIMULATED[name], split_seed=split_seed)
