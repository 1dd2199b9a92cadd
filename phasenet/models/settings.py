"""Each model's settings. ``configs/model`` gives their defaults and says what they mean."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from phasenet.errors import InputError
from phasenet.options import Count, NonNegative, Options, Positive, defaults

__all__ = ["MODELS", "NetworkSettings", "Settings", "model_settings"]


@dataclass(frozen=True)
class Settings(Options):
    section: ClassVar[str] = "model."
    name: str


@dataclass(frozen=True)
class NetworkSettings(Settings):
    num_frequencies: Count
    bandwidth: Positive
    learn_frequencies: bool
    batch_size: Annotated[int, lambda size: size >= 2, "at least 2"]
    learning_rate: Positive
    frequency_penalty: NonNegative
    weight_penalty: NonNegative


MODELS: dict[str, type[Settings]] = {"phase_net": NetworkSettings, "fourier_net": NetworkSettings}


def model_settings(name: str, **changes: Any) -> Settings:
    """Return a model's default settings with some of them changed."""
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}: the models are {', '.join(MODELS)}")
    return MODELS[name].parse({**defaults(f"model/{name}"), **changes})
