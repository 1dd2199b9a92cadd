"""Cytometers' FCS files, through FlowIO."""

import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from phasenet.errors import InputError, needed
from phasenet.ops.tensors import Floats
from phasenet.tables.dialect import Dialect
from phasenet.tables.sheet import Batch, Sheet, batch_rows

__all__ = ["open_fcs"]

_CLOCK = re.compile(r"time|hdr-\w+", re.IGNORECASE)  # MACSQuant's HDR channels follow the run, not the cell
PIECE = 2048  # events that are compensated at once, in the cache and without waking the threads of BLAS


def _data_set(path: Path, dialect: Dialect) -> Any:
    flowio = needed("flowio", "cyto")
    # Many instruments give the data's end one byte late. The number of events is checked instead.
    warnings.filterwarnings("ignore", "FCS file .* reported incorrect data offset|Non-standard bit width")
    found, offset = list[Any](), 0
    try:
        while not found or int(found[-1].text.get("nextdata", 0)) > 0:
            with path.open("rb") as file:
                found.append(flowio.FlowData(file, ignore_offset_error=True, nextdata_offset=offset))
            offset += int(found[-1].text.get("nextdata", 0))
    except (flowio.exceptions.FlowIOException, ValueError, LookupError) as error:
        raise ValueError(f"it is damaged, or is not FCS ({error})") from None
    if len(found) > 1 and dialect.part not in [*map(str, range(1, len(found) + 1))]:
        raise InputError(f"{path} holds {len(found)} data sets: give one's number, from 1, in {dialect.option('part')}")
    data = found[int(dialect.part or 1) - 1 if len(found) > 1 else 0]
    if data.events is None:
        raise ValueError("FlowIO reads integers of 8, 16 and 32 bits only. Export it again, with floating-point values")
    if len(data.events) != data.event_count * data.channel_count:
        raise ValueError(f"it should hold {data.event_count} events, but has {len(data.events) / data.channel_count:g}")
    return data


def _compensation(data: Any) -> tuple[list[int], Floats] | None:
    """Return the channels that spill into each other, and the matrix that undoes it, if the file still needs one."""
    count, *cells = (cell.strip() for cell in (data.text.get("spillover") or data.text.get("spill") or "0").split(","))
    channels, names = [name.strip() for name in data.pnn_labels], cells[: int(count or 0)]
    if len(cells) == len(names) or all(name not in channels and f"Comp-{name}" in channels for name in names):
        return None
    mixed = [channels.index(name) if name in channels or not name.isdecimal() else int(name) - 1 for name in names]
    spillover = np.array(cells[len(names) :], float).reshape(len(names), len(names))
    return None if np.array_equal(spillover, np.eye(len(names))) else (mixed, np.linalg.inv(spillover))


def open_fcs(path: Path, wanted: Sequence[str], dialect: Dialect, held: ExitStack) -> Sheet:
    """Open a file's events, on a linear scale and compensated. A channel goes by its marker, if it has its own."""
    data, notes = _data_set(path, dialect), set[str]()
    for channel in data.channels.values():
        if channel["pne"][0] > 0:
            channel["png"] = 1.0  # the standard gives a gain to linear channels only
            notes.add("logarithmic channels were made linear ($PnE)")
        elif channel["png"] not in (0, 1):
            notes.add("gains were divided out ($PnG)")
    scaled = bool(notes)
    channels, markers = ([name.strip() for name in own] for own in (data.pnn_labels, data.pns_labels))
    clocks = [k for k, name in enumerate(channels) if _CLOCK.fullmatch(name)]
    try:
        compensate = dialect.chosen("compensate") is not False
        mixed, inverse = (compensate and _compensation(data)) or ([], np.empty((0, 0)))
    except ValueError as error:
        raise InputError(
            f"{path} has a spillover matrix that does not fit its channels ({error}): export it again or, "
            f"if its values are compensated already, set {dialect.option('compensate')}=false"
        ) from None
    notes.add("the stored spillover matrix was compensated for" if mixed else "no compensation was applied")

    def batches(chosen: list[int], numeric: Collection[int]) -> Iterator[Batch]:
        as_stored = not scaled and not any(k in clocks for k in chosen)
        events = np.asarray(data.events).reshape(-1, len(channels)) if as_stored else data.as_array()
        for start in range(0, len(events), step := batch_rows(len(channels))):
            block = events[start : start + step]
            unmixed = np.empty((len(block), len(mixed)))
            for first in range(0, len(block) * bool(mixed), PIECE):
                np.matmul(block[first : first + PIECE, mixed].astype(float), inverse, unmixed[first : first + PIECE])
            own = dict(zip(mixed, unmixed.T, strict=True))
            yield Batch([own[k] if k in own else block[:, k] for k in chosen], range(start + 1, start + len(block) + 1))

    names = [
        marker if marker and markers.count(marker) == 1 and marker not in channels and k not in clocks else channel
        for k, (channel, marker) in enumerate(zip(channels, markers, strict=True))
    ]
    return Sheet(
        str(path), names, batches, aliases=channels, spare=clocks, notes=notes, choices={"compensate": compensate}
    )
