"""Built-in, simulated and users' own data sets, and how they are split."""

from phasenet.datasets.catalogue import load_dataset, load_split
from phasenet.datasets.splits import Parts, Split
from phasenet.tables.dataset import Dataset, Subset

__all__ = ["Dataset", "Parts", "Split", "Subset", "load_dataset", "load_split"]
