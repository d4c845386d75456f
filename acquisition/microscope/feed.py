"""Sends an acquisition's planes to the server, each position as a run of its own."""

import logging
import re
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from livelineage.acquisition import protocol
from livelineage.acquisition.connection import SenderError
from livelineage.acquisition.microscope.allocator import Allocator
from livelineage.acquisition.microscope.assembler import Assembler, Stack
from livelineage.acquisition.microscope.calibration import Calibration, Floats
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.layout import Layout
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.notes import MAX_TEXT, Incident
from livelineage.acquisition.sender import MEMORY_LIMIT, Sender
from livelineage.acquisition.stream import Image, explain

_REMEMBERED_STACKS = 4096
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeedOptions:
    """What the events of an acquisition do not say. `docs/microscope.md` describes each."""

    name: str
    endpoint: str = protocol.DEFAULT_ENDPOINT
    pixel_size_um: float | None = None
    z_step_um: float | None = None
    affine: ArrayLike | None = None
    calibration: Calibration | None = None
    view: Mapping[str, object] = field(default_factory=dict)
    interval_s: float | None = None
    images: str | None = None
    memory_limit: int = MEMORY_LIMIT
    timeout_s: float = 30.0


class PositionFeed:
    """Assembles one position's stacks and sends them, with the stage's moves."""

    def __init__(
        self,
        name: str,
        index: int,
        layout: Layout,
        options: FeedOptions,
        clock: Clock,
        allocator: Allocator,
    ) -> None:
        self.name, self.sent = name, 0
        self.ended_s: dict[int, float] = {}
        """When the last plane of each recent frame arrived."""
        self._layout, self._calibration, self._clock = layout, options.calibration, clock
        self._assembler = Assembler(layout, options.memory_limit, self.report, allocator)
        self._first_stage: Floats | None = None
        self._reported: set[str] = set()
        self.sender = Sender(
            options.endpoint,
            name=name,
            voxel_size=_voxel_size(layout, options),
            interval_s=options.interval_s,
            position=index,
            images=options.images,
            channels=layout.others,
            affine=options.affine,
            memory_limit=options.memory_limit,
            timeout_s=options.timeout_s,
        )

    def add(self, image: Image, plane: Plane) -> None:
        """Take a plane."""
        try:
            self._send(self._assembler.add(image, plane, self._clock.now()))
        except (ValueError, MemoryError) as error:
            self._report_once(f"planes are left out: {explain(error)}")

    def flush(self) -> None:
        """Send the stacks that are open, as no more of their planes will come."""
        self._send(self._assembler.flush())

    def report(self, detail: str) -> None:
        """Log an incident, and store it with the run."""
        _log.warning("%s: %s", self.name, detail)
        self.sender.note(Incident(time_s=self._clock.now(), detail=detail[:MAX_TEXT]))

    def _report_once(self, detail: str) -> None:
        if detail not in self._reported:
            self._reported.add(detail)
            self.report(detail)

    def _send(self, stacks: Iterable[Stack]) -> None:
        for stack in stacks:
            self.ended_s[self.sent] = stack.ended_s
            self.ended_s.pop(self.sent - _REMEMBERED_STACKS, None)
            offset, nuclei = self._offset(stack), stack.images.pop(self._layout.nuclei)
            self.sent += self.sender.send(nuclei, stack.time_s, offset, stack.images, copy=False)

    def _offset(self, stack: Stack) -> list[float]:
        """Where the stack lies in the specimen, compared plane by plane with the first one."""
        stage = np.full((len(self._layout.slots), 3), np.nan)
        stage[[*stack.stage]] = np.array([*stack.stage.values()], float)
        if self._first_stage is None:
            self._first_stage = stage
        moves = stage - self._first_stage
        x, y, z = (next(iter(axis[~np.isnan(axis)]), 0.0) for axis in moves.T)
        z *= np.sign(self._layout.step_um or 1)
        if self._calibration:
            return [z, *self._calibration.to_image((x, y))]
        if x or y:
            self._report_once("the stage moved, and without a calibration that counts as drift")
        return [z, 0.0, 0.0]


class Feed:
    """All positions of an acquisition. Once it is made, nothing blocks or raises but `close`."""

    def __init__(self, layouts: Mapping[str, Layout], options: FeedOptions, clock: Clock) -> None:
        if len(layouts) > protocol.MAX_OPEN_RUNS:
            raise MicroscopeError(f"{len(layouts)} positions are over {protocol.MAX_OPEN_RUNS}")
        labels = [re.sub(r"[^\w+-]", "_", label) for label in layouts]
        if len({label.lower() for label in labels}) < len(labels):
            labels = [str(index) for index in range(len(labels))]
        _check_calibration(options)
        self._view, self._lock = options.view, threading.Lock()
        self.clock = clock
        self.positions: dict[str, PositionFeed] = {}
        self._allocator = Allocator()
        share = replace(options, memory_limit=options.memory_limit // len(layouts))
        try:
            for index, (position, layout) in enumerate(layouts.items()):
                name = options.name + (f"-{labels[index]}" if len(layouts) > 1 else "")
                self.positions[position] = PositionFeed(
                    name, index, layout, share, clock, self._allocator
                )
        except Exception:
            self.abandon()
            raise

    def add(self, image: Image, plane: Plane) -> None:
        """Take a plane. Those of other views and of unplanned positions are ignored."""
        if plane.position in self.positions and plane.shows(self._view):
            with self._lock:
                self.positions[plane.position].add(image, plane)

    def flush(self) -> None:
        """Send the stacks that are open."""
        with self._lock:
            for position in self.positions.values():
                position.flush()

    def close(self, interrupted: str | None = None) -> list[str]:
        """Wait for the server to finish the runs. Returns, and logs, what was not tracked."""

        def finish(position: PositionFeed) -> str | None:
            try:
                position.sender.close(interrupted)
            except SenderError as error:
                return f"{position.name} was not tracked in full: {error}"
            return None if position.sent else f"{position.name} got no stack to track"

        self.flush()
        self._allocator.close()
        with ThreadPoolExecutor(len(self.positions)) as pool:
            problems = list(filter(None, pool.map(finish, self.positions.values())))
        for problem in problems:
            _log.error("%s", problem)
        return problems

    def abandon(self) -> None:
        """Give up before the first plane, and leave the runs' names free."""
        for position in self.positions.values():
            position.sender.abandon()


def _voxel_size(layout: Layout, options: FeedOptions) -> tuple[float, ...] | None:
    pixel, step = options.pixel_size_um, options.z_step_um or layout.step_um
    if options.affine is not None:
        return None
    if len(layout.slots) == 1:
        return (pixel, pixel) if pixel else None
    if not pixel:
        raise MicroscopeError("Micro-Manager knows no pixel size; give pixel_size_um")
    if not step:
        raise MicroscopeError("the events have no even steps in z; give z_step_um or affine")
    return abs(step), pixel, pixel


def _check_calibration(options: FeedOptions) -> None:
    calibration, pixel = options.calibration, options.pixel_size_um or 0
    if calibration and abs(pixel / calibration.pixel_size_um - 1) > 0.01:
        raise MicroscopeError(
            f"the calibration is for pixels of {calibration.pixel_size_um:g} um, but they are now "
            f"{pixel:g} um; run `livelineage calibrate` again"
        )
