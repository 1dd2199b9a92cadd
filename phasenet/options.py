"""Groups of settings, checked against their annotations. Their defaults are in ``configs/`` and nowhere else."""

import dataclasses
import math
import numbers
import types
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin, get_type_hints

import yaml

from phasenet.errors import InputError
from phasenet.system.files import CONFIGS

__all__ = ["Count", "Fraction", "NonNegative", "Options", "Positive", "Seed", "Share", "checked", "defaults", "up_to"]

Count = Annotated[int, lambda value: value >= 1, "at least 1"]
Seed = Annotated[int, lambda value: 0 <= value < 2**32, "from 0 to 4294967295"]
Positive = Annotated[float, lambda value: value > 0, "above 0"]
NonNegative = Annotated[float, lambda value: value >= 0, "0 or more"]
Fraction = Annotated[float, lambda value: 0 < value < 1, "between 0 and 1"]
Share = Annotated[float, lambda value: 0 <= value < 1, "from 0 to below 1"]


def up_to(most: int, least: int = 1) -> tuple[Callable[[int], bool], str]:
    """Return the rest of ``Annotated[int, ...]`` for a count that would exhaust memory beyond some limit."""
    return lambda value: least <= value <= most, f"at least {least} and at most {most:,}"


@cache
def defaults(config: str) -> Mapping[str, Any]:
    """Return the values in one of the package's config files, such as ``"model/plrr"``."""
    return types.MappingProxyType(yaml.safe_load((CONFIGS / f"{config}.yaml").read_text(encoding="utf-8")))


def checked(name: str, value: Any, kind: Any) -> Any:
    """Return a setting as a plain Python value of the annotated kind. A list may be given as its only item."""
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated:
        value = checked(name, value, args[0])
        if args[1](value):
            return value
        raise InputError(f"{name} must be {args[2]}, but got {value!r}")
    if origin in (Union, types.UnionType):  # only ever `X | None`
        return None if value is None else checked(name, value, args[0])
    if origin is list:
        items = value if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
        return [checked(name, item, args[0]) for item in items]
    if origin is dict and isinstance(value, Mapping | list):
        pairs = [*value.items()] if isinstance(value, Mapping) else value
        if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            return {checked(name, key, args[0]): checked(name, item, args[1]) for key, item in pairs}
    if kind is Any or (origin is Literal and value in args) or (kind is bool and isinstance(value, bool)):
        return value
    if not isinstance(value, bool):
        if kind is int and isinstance(value, numbers.Integral):
            return int(value)
        if kind is float and isinstance(value, numbers.Real) and math.isfinite(value):
            return float(value)
        if kind is str and isinstance(value, str | numbers.Real):  # a command line turns a column named 7 into a number
            return str(value)
    wanted: dict[type, str] = {int: "a whole number", float: "a finite number", bool: "true or false", str: "text"}
    wanted[dict] = "pairs such as {a:b,c:d}"
    raise InputError(f"{name} must be {wanted.get(origin or kind) or 'one of ' + ', '.join(args)}, but got {value!r}")


@dataclasses.dataclass(frozen=True)
class Options:
    """Base of a frozen dataclass of settings. ``section`` is what users write before a field's name."""

    section: ClassVar[str] = ""
    config: ClassVar[str]  # the file that holds the defaults, for a group that has just one

    @classmethod
    def of(cls, **changes: Any) -> Self:
        """Return the default settings with some of them changed."""
        return cls.parse({**defaults(cls.config), **changes})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check the values and build the settings from them."""
        kinds = get_type_hints(cls, include_extras=True)
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name in values.keys() - fields.keys():
            raise InputError(f"unknown option {cls.section}{name}: the options are {', '.join(fields)}")
        for name, field in fields.items():
            if name not in values and field.default is field.default_factory:  # both are dataclasses.MISSING
                raise InputError(f"{cls.section}{name} is not set")
        return cls(**{name: checked(cls.section + name, value, kinds[name]) for name, value in values.items()})

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Remove this group's fields from a section that several groups share, and parse them."""
        return cls.parse(
            {field.name: values.pop(field.name) for field in dataclasses.fields(cls) if field.name in values}
        )

    def plain(self) -> dict[str, Any]:
        """Return the settings as a dictionary that ``torch.load(weights_only=True)`` can read back."""
        return dataclasses.asdict(self)
