"""Quoting what Hydra's grammar would refuse on a command line, such as ``données.csv`` or ``mass (kg)``."""

import re
from itertools import accumulate, pairwise

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

__all__ = ["quoted"]

_QUOTED_ITEM = re.compile(r"""(?:^|(?<=[\[,]))\s*('[^']*'|"[^"]*")\s*(?=[,\]]|$)""")


def _value(text: str) -> str:
    try:
        OverridesParser.create().parse_overrides([f"option={text}"])
    except HydraException:
        bare = _QUOTED_ITEM.sub(lambda item: "_" * len(item[0]), text)
        depths = list(accumulate((mark in "[({") - (mark in "])}") for mark in bare))
        if commas := [i for i, mark in enumerate(bare) if mark == "," and depths[i] == 0]:
            return ",".join(_value(text[i + 1 : j].strip()) for i, j in pairwise([-1, *commas, len(text)]))
        if text.startswith("[") and text.endswith("]") and all(depths[:-1]):
            return f"[{_value(text[1:-1].strip())}]"
        if text.startswith("{") and text.endswith("}"):  # Hydra cannot quote a key, so the pairs go as lists
            pairs = (item.partition(":")[::2] for item in text[1:-1].split(","))
            return "[" + ",".join(f"[{_value(key.strip())},{_value(item.strip())}]" for key, item in pairs) + "]"
        return QuotedString(text, Quote.single).with_quotes()
    return text


def quoted(argument: str) -> str:
    """Return an argument that means the same to Hydra, with quotes around just those items that need them."""
    name, equals, value = argument.partition("=")
    return f"{name}={_value(value)}" if equals and not name.startswith("-") else argument
