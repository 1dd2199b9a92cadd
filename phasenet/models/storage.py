"""The file ``model.pt``: tensors and plain values, so that loading it runs no code."""

import warnings
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch.utils.serialization import config

from phasenet.errors import InputError
from phasenet.models.caution import Caution
from phasenet.models.migrations import FORMAT_VERSION, MIGRATIONS
from phasenet.models.model import BagModel
from phasenet.models.origin import Origin
from phasenet.models.settings import MODELS
from phasenet.schema import Schema
from phasenet.system.files import atomic

__all__ = ["checksummed", "load", "read_plain", "save"]

FORMAT = "phasenet.model"


def checksummed() -> AbstractContextManager[None]:
    """Make ``torch.save`` write checksums, even if the user has turned them off."""
    return config.patch({"save.compute_crc32": True})  # type: ignore[attr-defined]


def save(model: BagModel, path: str | Path) -> None:
    """Write a model, atomically."""
    content = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "settings": model.settings.plain(),
        "schema": model.schema.plain(),
        "origin": dict(vars(model.origin)),
        "caution": model.caution is not None,
        "state": {name: tensor.cpu() for name, tensor in model.state_dict().items()},
    }
    with atomic(path) as temporary, temporary.open("wb") as file, checksummed():
        torch.save(content, file)


def read_plain(path: Path) -> Any:
    """Read a torch file that may hold only tensors and plain values, and check its checksums, as torch does not."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip() is not None:
                    raise zipfile.BadZipFile
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # the kind depends on where the bytes go wrong, and torch's advice is to load unsafely
            raise InputError(f"{path} was not written by phasenet, or it is truncated or damaged") from None


def load(path: str | Path, device: str | torch.device = "cpu") -> BagModel:
    """Load ``model.pt``, given its path or its run's folder. Needs neither Hydra nor the training data."""
    path = Path(path).expanduser()
    path = path / "model.pt" if path.is_dir() else path
    content = read_plain(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a phasenet model: use the model.pt in a run's folder")
    try:
        if content["version"] > FORMAT_VERSION:
            raise InputError(
                f"it has format {content['version']}, and this phasenet reads up to {FORMAT_VERSION}: upgrade"
            )
        for version in range(content["version"], FORMAT_VERSION):
            content = MIGRATIONS[version](content)
        if content["settings"]["name"] not in MODELS:
            raise InputError(f"this phasenet has no model {content['settings']['name']!r}: upgrade")
        model = BagModel(
            MODELS[content["settings"]["name"]].parse(content["settings"]), Schema.parse(content["schema"])
        )
        model.caution = Caution(model.schema) if content["caution"] else None
        model.load_state_dict(content["state"])
        model.origin = Origin.parse(content["origin"])
    except InputError as error:
        raise InputError(f"{path} cannot be loaded: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    return model.to(device).eval()
