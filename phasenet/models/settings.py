"""Each model's settings. ``configs/model`` gives their defaults and says what they mean."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from phasenet.errors import InputError
from phasenet.options import Count, NonNegative, Options, Positive, defaults, up_to

__all__ = [
    "MODELS",
    "AutoSettings",
    "NetworkSettings",
    "RidgeSettings",
    "RobustSettings",
    "Settings",
    "TwoLevelSettings",
    "model_settings",
]


# Beyond these limits a fit would need tens of gigabytes. A ridge model's matrices grow with the square of m.
Frequencies = Annotated[int, *up_to(4096)]


@dataclass(frozen=True)
class Settings(Options):
    section: ClassVar[str] = "model."
    name: str


@dataclass(frozen=True)
class NetworkSettings(Settings):
    noise: NonNegative
    num_frequencies: Annotated[int, *up_to(16_384)]
    bandwidth: Positive
    learn_frequencies: bool
    batch_size: Annotated[int, lambda size: size >= 2, "at least 2"]
    learning_rate: Positive
    frequency_penalty: NonNegative
    weight_penalty: NonNegative


@dataclass(frozen=True)
class RobustSettings(Settings):
    noise: NonNegative
    use_size: bool
    num_frequencies: Frequencies
    ridge_frequencies: Frequencies
    members: Annotated[int, *up_to(32)]
    width: Annotated[int, *up_to(512)]
    batch_size: Count
    learning_rate: Positive
    weight_decay: NonNegative


@dataclass(frozen=True)
class AutoSettings(RobustSettings):
    pass


Grid = Annotated[list[Positive], bool, "at least one value"]


@dataclass(frozen=True)
class RidgeSettings(Settings):
    num_frequencies: Frequencies
    bandwidths: Grid
    penalties: Grid


@dataclass(frozen=True)
class TwoLevelSettings(RidgeSettings):
    outer_frequencies: Frequencies
    outer_bandwidths: Grid


MODELS: dict[str, type[Settings]] = {
    "auto": AutoSettings,
    "robust": RobustSettings,
    **dict.fromkeys(["phase_net", "fourier_net"], NetworkSettings),
    **dict.fromkeys(["plrr", "glrr", "lgrr"], RidgeSettings),
    **dict.fromkeys(["pgrr", "ggrr"], TwoLevelSettings),
}


def model_settings(name: str, **changes: Any) -> Settings:
    """Return a model's default settings with some of them changed."""
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}: the models are {', '.join(MODELS)}")
    return MODELS[name].parse({**defaults(f"model/{name}"), **changes})
