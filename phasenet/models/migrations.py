"""From each earlier format of ``model.pt`` to the next.

A migration sees only plain values and tensors. It states every value that it adds, since a default may change later.
"""

import math
from collections.abc import Callable
from typing import Any

__all__ = ["FORMAT_VERSION", "MIGRATIONS"]

Content = dict[str, Any]


def _from_1(content: Content) -> Content:
    """Format 1 knew some of the columns' roles only through the training run's options, and only scaled its labels."""
    origin, schema = dict(content["origin"]), content["schema"]
    options = origin.get("dataset", {})
    from_file = options.get("name") == "table" or (options.get("name") == "dark_matter" and options.get("path"))
    roles = {name: options.get(name) if from_file else None for name in ("group", "split")}
    roles |= {"missing": options.get("missing") or [], "task": "classification" if schema["classes"] else "regression"}
    if from_file and options.get("bag") is None:
        roles["bag"] = None
    if options and not from_file:  # the reader's options were unused, and their defaults have changed
        origin["dataset"] = {name: value for name, value in options.items() if name != "header"}
    if "test" in origin:
        origin["test"] = origin["test"].tolist()
    renamed = {"target_centre": "labels.centre", "target_scale": "labels.scale"}
    renamed |= {"scaler.centre": "encoder.centre", "scaler.gain": "encoder.gain"}
    state = {renamed.get(name, name): tensor for name, tensor in content["state"].items()}
    state["encoder.gain"] = state["encoder.gain"].where(state["encoder.gain"] != 0, 2.0**-60)
    state["labels.mean"] = state["labels.centre"]
    for name, value in {"offset": math.nan, "lift": 1, "floor": -math.inf}.items():
        state[f"labels.{name}"] = state["labels.centre"].clone().fill_(value)
    if content["settings"]["name"] in ("phase_net", "fourier_net"):
        content = content | {"settings": content["settings"] | {"noise": 0.0}}
    return content | {"schema": schema | roles, "origin": origin | {"chance": False}, "caution": False, "state": state}


MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_1}
FORMAT_VERSION = max(MIGRATIONS) + 1
