"""A simulated catalogue of galaxy clusters, each seen along three lines of sight."""

from typing import Annotated

import numpy as np

from phasenet.ops.bags import Bags
from phasenet.options import Seed, Share, checked, up_to
from phasenet.schema import Schema
from phasenet.tables.dataset import Dataset

__all__ = ["simulate_clusters"]

LOG_MASS_RANGE = (14.0, 14.0 + np.sqrt(12 * 0.16))  # flat above 1e14 M☉/h, with the variance 0.16 of the paper's labels
VELOCITY_WINDOW = 2500.0  # km/s either way, within which interlopers are taken for members


def simulate_clusters(num_clusters: int = 5028, interlopers: float = 0.0, seed: int = 0) -> Dataset:
    """Simulate signed line-of-sight velocities in km/s, labelled with the cluster's log10 mass.

    Args:
        num_clusters: Each gives three bags, which form a group.
        interlopers: The mean share of a bag's galaxies that are not in the cluster.
        seed: The same seed gives the same clusters, with or without interlopers.
    """
    count = checked("dataset.num_clusters", num_clusters, Annotated[int, *up_to(200_000)])
    share = checked("dataset.interlopers", interlopers, Share)
    rng = np.random.default_rng(checked("dataset.seed", seed, Seed))
    log_mass = rng.uniform(*LOG_MASS_RANGE, count)
    # Munari et al. 2013, with the three-dimensional scatter of Evrard et al. 2008.
    dispersion = 1177 * 10 ** (0.364 * (log_mass - 15)) * rng.lognormal(0, 0.04, count)
    richness = np.maximum(10, rng.poisson(30 * 10 ** (0.95 * (log_mass - 14)) * rng.lognormal(0, 0.15, count)))
    cluster = np.repeat(np.arange(count), richness)

    # A triaxial velocity ellipsoid gives one line of sight the 30 to 40% scatter in mass of Saro et al. 2013.
    axes = rng.lognormal(0, 0.12, (count, 3))
    velocity = rng.normal(size=(len(cluster), 3)) * (axes / np.sqrt((axes**2).mean(1, keepdims=True)))[cluster]
    # In a quarter of the clusters a smaller one is falling in. The dispersion of the whole stays on the relation.
    clump = rng.uniform(0.1, 0.4, (count, 1)) * (rng.random((count, 1)) < 0.25)
    infall = rng.normal(size=(count, 3))
    infall *= rng.uniform(1, 2.5, (count, 1)) / np.linalg.norm(infall, axis=1, keepdims=True)
    velocity += ((rng.random((len(cluster), 1)) < clump[cluster]) - clump[cluster]) * infall[cluster]
    velocity *= (dispersion[:, None] / np.sqrt(1 + clump * (1 - clump) * (infall**2).mean(1, keepdims=True)))[cluster]

    members = (3 * cluster[:, None] + np.arange(3)).ravel()
    strangers = np.repeat(np.arange(3 * count), rng.poisson(richness.repeat(3) * share / (1 - share)))
    v_los = np.concatenate([velocity.ravel(), rng.uniform(-VELOCITY_WINDOW, VELOCITY_WINDOW, len(strangers))])
    return Dataset(
        name="dark_matter",
        schema=Schema(["v_los"], ["log_mass"], absolute=["v_los"]),
        bags=Bags.from_index(v_los[:, None], np.concatenate([members, strangers])),
        targets=log_mass.repeat(3)[:, None],
        ids=[f"{number}{axis}" for number in range(count) for axis in "xyz"],
        groups=np.arange(count).repeat(3),
        simulated=True,
        note="Simulated clusters that follow published scaling relations. This is not the paper's catalogue.",
    )
