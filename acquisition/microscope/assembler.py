"""Gathers one position's planes into stacks, in whatever order they come."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from livelineage.acquisition.microscope.layout import Layout
from livelineage.acquisition.microscope.planes import Plane, Reading
from livelineage.acquisition.stream import Image, check_frame_size, stand_ins


@dataclass
class Stack:
    """One time point of one position."""

    time: int
    images: dict[str, Image]
    missing: dict[str, set[int]]
    time_s: float | None = None
    """When the nuclei's first plane arrived."""
    ended_s: float = 0.0
    """When the last plane arrived."""
    stage: dict[int, Reading] = field(default_factory=dict)
    """At each of the nuclei's planes."""


class Assembler:
    """Yields stacks in order of time. Nothing waits for a plane that later ones have overtaken."""

    def __init__(
        self,
        layout: Layout,
        memory_limit: int,
        report: Callable[[str], None],
        allocate: Callable[[tuple[int, ...], np.dtype[Any]], Image] = np.empty,
    ) -> None:
        self._allocate = allocate
        self._layout, self._memory_limit, self._report = layout, memory_limit, report
        self._open: dict[int, Stack] = {}
        self._closed = -np.inf  # the latest time point that was handed on
        self._reached: dict[tuple[str, int], int] = {}  # the latest time point of each plane
        self._views: dict[str, object] = {}
        self._like: tuple[tuple[int, ...], np.dtype[np.generic]] | None = None

    def add(self, image: Image, plane: Plane, now: float) -> Iterator[Stack]:
        """Copy a plane, and yield the stacks that are over. Raises ValueError if it is unusable."""
        layout, slot = self._layout, self._layout.slots.get(plane.z)
        channels = layout.channels_at(plane.time)
        if layout.nuclei not in channels or plane.channel not in channels or slot is None:
            return
        if self._views.setdefault(plane.channel, plane.view) != plane.view:
            return  # a second camera, which the events did not mention
        if layout.in_order:
            yield from self.flush(plane.time - 1)
        self._check(image, plane)
        stack = self._open.get(plane.time) or self._begin(plane.time, channels, image)
        if slot not in stack.missing[plane.channel]:
            raise ValueError("a plane came twice")
        stack.images[plane.channel][slot] = image
        stack.missing[plane.channel].remove(slot)
        stack.ended_s = now
        if plane.channel == layout.nuclei:
            stack.stage[slot] = plane.stage
            stack.time_s = now if stack.time_s is None else stack.time_s
        self._reached[plane.channel, slot] = plane.time
        while self._open and self._is_over(oldest := self._open[min(self._open)]):
            yield from self.flush(oldest.time)

    def flush(self, until: float = np.inf) -> Iterator[Stack]:
        """Yield the stacks up to a time point, as far as they have arrived."""
        for time in sorted(time for time in self._open if time <= until):
            stack, self._closed = self._open.pop(time), time
            if self._mend(stack):
                yield stack

    def _is_over(self, stack: Stack) -> bool:
        """In any axis order, a plane that has come for a later time point will not for this."""
        return all(
            self._reached.get((channel, slot), stack.time) > stack.time
            for channel, slots in stack.missing.items()
            for slot in slots
        )

    def _check(self, image: Image, plane: Plane) -> None:
        if plane.time <= self._closed:
            raise ValueError("a plane came after its time point was over")
        if image.ndim != 2:
            raise ValueError(f"an image of shape {image.shape} is not one grey plane")
        self._like = self._like or (image.shape, image.dtype)
        if (image.shape, image.dtype) != self._like:
            raise ValueError(f"an image is {image.dtype} of shape {image.shape}, unlike the first")

    def _begin(self, time: int, channels: frozenset[str], image: Image) -> Stack:
        shape = (len(channels), len(self._layout.slots), *image.shape)
        if len(self._open) * check_frame_size(shape, image.dtype) > self._memory_limit:
            raise ValueError("unfinished stacks fill the memory_limit; make time the outer axis")
        if self._closed > -np.inf and not self._open:
            self._report_gap(time)
        images = dict(zip(sorted(channels), self._allocate(shape, image.dtype), strict=True))
        self._open[time] = Stack(time, images, {name: set(range(shape[1])) for name in channels})
        return self._open[time]

    def _report_gap(self, time: int) -> None:
        planned = self._layout.planned
        between = range(max(int(self._closed) + 1, time - len(planned)), time)
        if lost := [each for each in between if self._layout.nuclei in planned.get(each, ())]:
            self._report(f"no plane arrived of {len(lost)} time point(s) from {lost[0]} on")

    def _mend(self, stack: Stack) -> bool:
        """Fill in or leave out what is missing, and say whether the nuclei can be tracked."""
        count = len(self._layout.slots)
        for channel, missing in stack.missing.items():
            if not missing:
                continue
            if nearest := stand_ins(missing, count):
                stack.images[channel][[*nearest]] = stack.images[channel][[*nearest.values()]]
                remedy = "the nearest plane stands in"
            else:
                del stack.images[channel]
                remedy = "it is not " + (
                    "tracked" if channel == self._layout.nuclei else "measured"
                )
            self._report(
                f"time point {stack.time}, channel {channel!r}, lacks {len(missing)} of {count} "
                f"planes, from plane {min(missing)} on; {remedy}"
            )
        return self._layout.nuclei in stack.images
