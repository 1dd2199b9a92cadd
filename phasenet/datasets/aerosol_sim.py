"""Simulated satellite pixels in the shape of MISR1, from a single-scattering atmosphere over mixed land cover."""

from typing import Annotated

import numpy as np

from phasenet.ops.bags import Bags
from phasenet.ops.tensors import Floats
from phasenet.options import Count, Seed, checked, up_to
from phasenet.schema import Schema
from phasenet.tables.dataset import Dataset

__all__ = ["simulate_aerosol"]


BANDS = {"blue": 0.446, "green": 0.558, "red": 0.672, "nir": 0.866}  # µm; the label is the optical depth in green
CAMERAS = {"fore": 26.1, "nadir": 0.0, "aft": -26.1}  # degrees along the track
ANGLES = ["solar_zenith", "view_zenith", "relative_azimuth", "scattering_angle"]
# Typical albedos in the four bands: forest, crops, bare soil, town, water.
SURFACES = np.array(
    [
        [0.02, 0.05, 0.03, 0.30],
        [0.04, 0.09, 0.06, 0.40],
        [0.09, 0.15, 0.21, 0.28],
        [0.09, 0.11, 0.13, 0.18],
        [0.04, 0.03, 0.02, 0.01],
    ]
)
CLOUD_ALBEDO = 0.6


def _geometry(rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the cosines of the solar zenith, view zenith and scattering angles, (B, cameras, 1), and ``ANGLES``."""
    zenith, azimuth = np.radians(rng.uniform(20, 65, count)), np.radians(rng.uniform(20, 70, count))  # a morning orbit
    sun = np.stack([np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)], -1)
    along, across = np.tan(np.radians(list(CAMERAS.values()))), np.tan(np.radians(rng.uniform(-15, 15, (count, 1))))
    view = np.stack(np.broadcast_arrays(along, across, 1.0), -1)
    view /= np.linalg.norm(view, axis=-1, keepdims=True)
    scattering = -(view * sun[:, None]).sum(-1)
    relative = np.abs(np.arctan2(view[:, 0, 1], view[:, 0, 0]) - azimuth)
    angles = np.degrees(np.stack([zenith, np.arccos(view[:, 0, 2]), relative, np.arccos(scattering[:, 0])], -1))
    return sun[:, 2, None, None], view[..., 2:], scattering[..., None], angles


def _atmosphere(
    aod: Floats, fine: Floats, sun: Floats, view: Floats, scattering: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return path reflectance, two-way transmission and spherical albedo, each (B, cameras or 1, bands)."""
    wavelength = np.array(list(BANDS.values()))
    air = 0.0088 * wavelength**-4.05
    # From coarse dust (fine = 0) to smoke and sulphate: Ångström exponent, single-scattering albedo, asymmetry.
    haze = aod * (wavelength / BANDS["green"]) ** -(0.3 + 1.6 * fine)
    albedo, asymmetry = 0.94 - 0.03 * fine, 0.74 - 0.12 * fine
    rayleigh = 0.75 * (1 + scattering**2)
    henyey_greenstein = (1 - asymmetry**2) / (1 + asymmetry**2 - 2 * asymmetry * scattering) ** 1.5
    # Light scattered forwards still arrives, so only what is absorbed or turned back counts as lost.
    lost, mass = air / 2 + haze * (1 - albedo * (1 + asymmetry) / 2), 1 / sun + 1 / view
    transmission = np.exp(-lost * mass)
    path = (air * rayleigh + haze * albedo * henyey_greenstein) / (4 * sun * view) * (1 - transmission) / (lost * mass)
    backwards = air + haze * albedo * (1 - asymmetry)
    return path, transmission, backwards / (1 + backwards)


def simulate_aerosol(num_bags: int = 800, bag_size: int = 100, seed: int = 0) -> Dataset:
    """Simulate bags of pixels around ground stations, each labelled with its aerosol optical depth.

    A pixel has 12 reflectances in thousandths (three cameras by four bands) and its bag's four angles in degrees.
    """
    count, size = checked("dataset.num_bags", num_bags, Count), checked("dataset.bag_size", bag_size, Count)
    checked("dataset.num_bags × dataset.bag_size", count * size, Annotated[int, *up_to(20_000_000)])
    rng = np.random.default_rng(checked("dataset.seed", seed, Seed))
    sun, view, scattering, angles = _geometry(rng, count)
    aod = rng.lognormal(np.log(0.15), 0.75, (count, 1, 1))
    terms = _atmosphere(aod, rng.beta(4, 2, aod.shape), sun, view, scattering)
    path, transmission, spherical = (term[:, None] for term in terms)

    # A site has its own mix of land cover, and each pixel its own mix around that.
    site = rng.dirichlet([2.0, 2.0, 1.0, 0.7, 0.4], count)
    cover = rng.gamma(3 * site[:, None] + 0.01, size=(count, size, len(SURFACES)))
    ground = (cover / cover.sum(-1, keepdims=True)) @ SURFACES
    ground *= rng.lognormal(0, 0.08, (count, 1, len(BANDS))) * rng.lognormal(0, 0.1, (count, size, 1))
    # Land is brighter with the sun behind the camera.
    hot_spot = 1 - rng.uniform(0.1, 0.4, aod.shape) * (scattering + 0.7)
    ground = ground[:, :, None] * hot_spot[:, None]
    clear = path + transmission * ground / (1 - spherical * ground)

    pixels = (count, size, 1, 1)
    cloud = (rng.random(pixels) < rng.beta(0.6, 4, (count, 1, 1, 1))) * rng.beta(1, 3, pixels)
    reflectance = ((1 - cloud) * clear + cloud * CLOUD_ALBEDO) * rng.normal(1, 0.01, clear.shape)
    points = np.concatenate([1000 * reflectance.reshape(count, size, -1), angles[:, None].repeat(size, 1)], -1)
    return Dataset(
        name="aerosol_sim",
        schema=Schema([f"{camera}_{band}" for camera in CAMERAS for band in BANDS] + ANGLES, ["aod"]),
        bags=Bags.from_dense(points),
        targets=(aod + rng.normal(0, 0.01, aod.shape)).clip(0).reshape(count, 1),  # a sun photometer's error
        ids=[str(number) for number in range(count)],
        simulated=True,
        note="Simulated pixels in the shape of MISR1. These are not observations.",
    )
