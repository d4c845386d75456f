"""A movie that Micro-Manager saved as an index of planes, each with its own metadata."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.units import MICROMETRES, SECONDS, Scale, convert
from livelineage.acquisition.stream import Frame, Image, stand_ins

Metadata = Mapping[str, Any]


class Entry(NamedTuple):
    """A plane's place in the movie, and on disk."""

    position: int | str
    time: int
    channel: int | str
    z: int
    file: Path
    address: tuple[int, ...]


class PlaneSource(Source):
    """Missing planes are dealt with as they are while imaging, so both give the same frames."""

    def __init__(
        self, path: Path, entries: list[Entry], summary: Metadata, choices: Choices
    ) -> None:
        if choices.axes is not None:
            raise InputError("Micro-Manager labels every plane, so --axes has no use here")
        if not entries:
            raise InputError("its index lists no image")
        self.path, self._notes = path, choices.notes
        positions = _in_order(entry.position for entry in entries)
        self.position = choices.position_of(len(positions), self._position_names(positions))
        self._place = positions[self.position]
        self._channels = _in_order(e.channel for e in entries if e.position == self._place)
        self._choose_channel(choices, len(self._channels), self._channel_names())
        self._stacks: dict[int, dict[int | str, dict[int, Entry]]] = {}
        self._add(entries)
        stacks = [point.get(self._channels[self.channel], {}) for point in self._stacks.values()]
        usual = Counter(frozenset(stack) for stack in stacks if stack)
        typical = max(stacks, key=lambda stack: (usual[frozenset(stack)], len(stack)))
        self._slots = sorted(typical)
        self._flat = self._plane_shape(typical[self._slots[0]])
        self.shape = (len(self._slots), *self._flat)[len(self._slots) == 1 :]
        self._step_um: float | None = None
        self.scale = self._read_scale(summary, [typical[z] for z in self._slots])
        self._times: list[int] = []
        self._heights: list[float | None] = []
        self._began: list[float] = []
        self._stages: set[tuple[object, ...]] = set()
        self._moved = False
        self.count = 0

    def read(self, t: int) -> Frame:
        """A time point's images. Moves of the focus between stacks are its offset."""
        point = self._stacks[self._times[t]]
        others = {name: point.get(self._channels[c], {}) for name, c in self.others.items()}
        first, height = self._heights[0], self._heights[t]
        moved = 0.0 if first is None or height is None else height - first
        return Frame(
            self._read_stack(point[self._channels[self.channel]]),
            offset_um=(moved * float(np.sign(self._step_um or 0)) + 0.0, 0.0, 0.0),
            channels={n: self._read_stack(s) for n, s in others.items() if self._filled(s)},
        )

    @abstractmethod
    def _plane_shape(self, entry: Entry) -> tuple[int, ...]:
        """Also sets `dtype`."""

    @abstractmethod
    def _read_plane(self, entry: Entry, out: Image) -> None: ...

    @abstractmethod
    def _metadata(self, entry: Entry) -> Metadata: ...

    def _position_names(self, positions: list[int | str]) -> list[str]:
        return [name for name in positions if isinstance(name, str) and name]

    def _channel_names(self) -> list[str]:
        return [str(channel) for channel in self._channels if channel != ""]

    def _add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.position == self._place:
                point = self._stacks.setdefault(entry.time, {})
                point.setdefault(entry.channel, {})[entry.z] = entry

    def _admit(self, times: Iterable[int]) -> None:
        """Make frames of those time points that have the nuclei's stack."""
        lost = []
        for time in times:
            stack = self._stacks[time].get(self._channels[self.channel], {})
            if not (filled := self._filled(stack)):
                lost += [time] * bool(stack)
                continue
            if len(stack) < len(self._slots):
                self._notes.append(f"Time point {time} lacks a few planes; the nearest stand in.")
            self._take(time, filled, self._metadata(stack[filled[0]]))
        if lost:
            self._notes.append(
                f"Left out {len(lost)} time point(s) that lack too many planes, from {lost[0]} on."
            )
        if len(self._began) == self.count:
            self.times_s = self._began

    def _take(self, time: int, filled: list[int], metadata: Metadata) -> None:
        height, skipped = _height(metadata), self._slots.index(filled[0])
        self._heights.append(None if height is None else height - skipped * (self._step_um or 0))
        if (elapsed := _number(metadata, "ElapsedTime-ms")) is not None:
            self._began.append(elapsed / 1000)
        stage = tuple(metadata.get(f"{axis}Position_um_Intended") for axis in "XY")
        self._stages.add(stage)
        if len(self._stages) == 2 and not self._moved:
            self._moved = True
            self._notes.append("The stage moved in x or y; here that counts as drift.")
        self._times.append(time)
        self.count += 1

    def _filled(self, stack: Mapping[int, Entry]) -> list[int]:
        """The plane to read for each one of the stack; none if too many are missing."""
        missing = {slot for slot, z in enumerate(self._slots) if z not in stack}
        if (nearest := stand_ins(missing, len(self._slots))) is None:
            return []
        return [self._slots[nearest.get(slot, slot)] for slot in range(len(self._slots))]

    def _read_stack(self, stack: Mapping[int, Entry]) -> Image:
        image = np.empty((len(self._slots), *self._flat), self.dtype)
        for plane, z in zip(image, self._filled(stack), strict=True):
            self._read_plane(stack[z], plane)
        return image.reshape(self.shape)

    def _read_scale(self, summary: Metadata, stack: list[Entry]) -> Scale:
        first, last = self._metadata(stack[0]), self._metadata(stack[-1])
        low, high, self._step_um = _height(first), _height(last), _number(summary, "z-step_um")
        if not self._step_um and low is not None and high is not None and low != high:
            self._step_um = (high - low) / (len(stack) - 1)
        sizes = (_number(each, "PixelSizeUm", "PixelSize_um") for each in (first, summary))
        pixel = convert(next(filter(None, sizes), None), "um", MICROMETRES)
        interval = convert(_number(summary, "Interval_ms", "WaitInterval"), "ms", SECONDS)
        return Scale(convert(self._step_um, "um", MICROMETRES), pixel, pixel, interval)


def _in_order(labels: Iterable[int | str]) -> list[int | str]:
    """Numbers in their order, and names as they were first taken."""
    unique = list(dict.fromkeys(labels))
    return sorted(unique) if all(isinstance(label, int) for label in unique) else unique


def _height(metadata: Metadata) -> float | None:
    """The commanded focus only: its measured position also holds drift that was corrected."""
    return _number(metadata, "ZPosition_um_Intended")


def _number(metadata: Metadata, *keys: str) -> float | None:
    try:
        return next((float(metadata[key]) for key in keys if key in metadata), None)
    except (TypeError, ValueError):
        return None
