"""All that the tracker carries from one frame to the next, and its form as plain arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.mixture.motion import Usual
from livelineage.tracker.results import NUCLEUS, Nuclei
from livelineage.tracker.segmentation.population import Population
from livelineage.tracker.window.layer import Layer
from livelineage.tracker.window.step import FIRST_SPREADS


@dataclass
class Memory:
    """Its size depends on the number of nuclei and on the lag, not on the length of the run."""

    layers: list[Layer] = field(default_factory=lambda: [Layer.before_start()])
    """The last final frame, then the provisional ones."""
    shape: Ints | None = None
    population: Population | None = None
    promised: Population | None = None
    """The next frame's population. It is fixed a frame early."""
    focus: Population | None = None
    """What that frame is segmented for: the same, or for large frames an earlier one like it."""
    doubts: int = 0
    """Frames in a row that the nuclei have accounted for poorly."""
    usual: Usual = field(default_factory=Usual)
    spreads: Floats = field(default_factory=FIRST_SPREADS.copy)
    jumps: int = 0
    """Frames in a row that needed optical flow."""
    time_s: float | None = None
    interval_s: float | None = None
    next_id: int = 0
    newest: Nuclei = field(default_factory=lambda: np.zeros(0, NUCLEUS))

    def advance_clock(self, time_s: float | None) -> float:
        """Return the interval that ends now over the one before; 1 if either is unknown."""
        last, interval = self.interval_s, None
        if time_s is not None and self.time_s is not None and time_s > self.time_s:
            interval = time_s - self.time_s
        self.time_s, self.interval_s = time_s, interval
        return float(np.clip(interval / last, 0.02, 50)) if interval and last else 1.0

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """A copy of everything, by dotted names."""
        return dict(flatten("memory", self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Memory":
        """The inverse of `to_arrays`."""
        memory: Memory = rebuild("memory", cls, arrays)
        return memory


def flatten(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Nested dataclasses and lists as arrays, by dotted names."""
    if isinstance(value, list):
        yield name, np.array(len(value))
        for i, item in enumerate(value):
            yield from flatten(f"{name}.{i}", item)
    elif is_dataclass(value):
        for part in fields(value):
            yield from flatten(f"{name}.{part.name}", getattr(value, part.name))
    elif value is not None:
        yield name, np.array(value)


def rebuild(name: str, kind: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """The inverse of `flatten`, for a value of a known type."""
    if isinstance(kind, UnionType):
        present = any(key == name or key.startswith(f"{name}.") for key in arrays)
        return rebuild(name, get_args(kind)[0], arrays) if present else None
    if get_origin(kind) is list:
        return [rebuild(f"{name}.{i}", get_args(kind)[0], arrays) for i in range(arrays[name])]
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(*(rebuild(f"{name}.{part.name}", part.type, arrays) for part in fields(kind)))
    return np.array(arrays[name]) if arrays[name].ndim else arrays[name].item()
