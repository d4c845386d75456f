"""What a complete stack is. The images do not say, so it is read from the planned events."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.planes import Plane


@dataclass(frozen=True)
class Layout:
    """The stacks of one position."""

    nuclei: str
    """The channel that is tracked."""
    others: tuple[str, ...]
    """The channels that are measured."""
    slots: Mapping[int, int]
    """From a plane's z index to its place in the stack."""
    step_um: float | None
    """Move of the focus from plane to plane, signed; None unless it is known and even."""
    planned: Mapping[int, frozenset[str]]
    """The channels that have a whole stack, at each time point."""
    in_order: bool
    """Whether each time point is over before the next begins."""

    def channels_at(self, time: int) -> frozenset[str]:
        """A time point that was not planned is taken to be like the first."""
        return self.planned.get(time, next(iter(self.planned.values())))


def read_layouts(
    planes: Iterable[Plane], nuclei: str | None, view: Mapping[str, object]
) -> dict[str, Layout]:
    """The layout of each position that has the nuclei's channel; by default that is the first."""
    positions: defaultdict[str, list[Plane]] = defaultdict(list)
    views: defaultdict[tuple[str, str], set[object]] = defaultdict(set)
    channels: dict[str, None] = {}
    for plane in planes:
        if plane.shows(view):
            positions[plane.position].append(plane)
            channels[plane.channel] = None
            for axis, value in plane.view.items():
                views[plane.channel, axis].add(value)
    if not positions:
        raise MicroscopeError(f"no event has the view {view}" if view else "there are no events")
    for (_, axis), values in views.items():
        if len(values) > 1:
            choices = " or ".join(sorted(repr({axis: value}) for value in values)[:4])
            raise MicroscopeError(f"the events hold several views; pass view={choices}")
    nuclei = next(iter(channels)) if nuclei is None else nuclei
    if nuclei not in channels:
        raise MicroscopeError(f"no event has channel {nuclei!r}; the channels are {[*channels]}")
    return {
        position: _layout(group, nuclei)
        for position, group in positions.items()
        if any(plane.channel == nuclei for plane in group)
    }


def _layout(planes: list[Plane], nuclei: str) -> Layout:
    taken: defaultdict[tuple[int, str], dict[int, float | None]] = defaultdict(dict)
    for plane in planes:
        taken[plane.time, plane.channel][plane.z] = plane.stage[2]
    first = next(heights for (_, channel), heights in taken.items() if channel == nuclei)
    planned: defaultdict[int, frozenset[str]] = defaultdict(frozenset)
    others: dict[str, None] = {}
    for (time, channel), heights in taken.items():
        if heights.keys() == first.keys():
            planned[time] |= {channel}
            others[channel] = None
        elif channel == nuclei:
            raise MicroscopeError(f"time point {time} has other planes than the first one")
    steps = np.diff(np.array([first[z] for z in sorted(first)], float))  # unknown is NaN
    even = len(steps) and steps[0] and np.allclose(steps, steps.mean(), rtol=0.05, atol=0)
    return Layout(
        nuclei,
        tuple(channel for channel in others if channel != nuclei),
        {z: slot for slot, z in enumerate(sorted(first))},
        float(steps.mean()) if even else None,
        dict(planned),
        all(a.time <= b.time for a, b in pairwise(planes)),
    )
