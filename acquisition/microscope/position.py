"""One position's stacks, on their way from the camera or the disk to the server."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from livelineage.acquisition.microscope.allocator import Allocator
from livelineage.acquisition.microscope.assembler import Assembler, Stack
from livelineage.acquisition.microscope.calibration import Floats
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.microscope.layout import Layout
from livelineage.acquisition.microscope.options import FeedOptions
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.notes import MAX_TEXT, Incident, Note, Trigger
from livelineage.acquisition.sender import Sender
from livelineage.acquisition.stream import Frame, Image, explain

_REMEMBERED_STACKS = 4096
_SAVING_S = 10.0  # a stack may be asked for before its last planes are on disk
_NOTE: TypeAdapter[Note] = TypeAdapter(Note)
_Planes = Callable[[int], Iterator[tuple[Image, Plane]]]
_log = logging.getLogger(__name__)


class _Sent(NamedTuple):
    """What a stack's saved planes do not say."""

    time: int
    time_s: float | None
    offset_um: list[float]
    planes: int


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
        journal: Journal,
        saved: _Planes,
    ) -> None:
        self.name, self.index, self._journal, self._saved = name, index, journal, saved
        self._stacks = {i: _Sent(*rest) for i, *rest in journal.items(f"stacks-{index}")}
        self.sent = max(self._stacks, default=-1) + 1
        self.last = self._stacks.get(self.sent - 1)
        """The newest stack that was sent."""
        self.ended_s: dict[float | None, float] = {}
        """When the last plane of each recent frame arrived, by the frame's time."""
        self._last_sent = -np.inf
        self._layout, self._calibration, self._clock = layout, options.calibration, clock
        self._assembler = Assembler(layout, options.memory_limit, self.report, allocator)
        first = journal.read(f"stage-{index}")
        self._first_stage: Floats | None = None if first is None else np.array(first)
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
            key=options.key,
            resume=journal.key,
            reload=self.reload if journal.key else None,
            owed=self.sent,
            memory_limit=options.memory_limit,
            spill=options.spill,
            timeout_s=options.timeout_s,
        )
        self._repeat_notes()

    def catch_up(self) -> None:
        """Number new stacks after the server's: a power cut may have shortened the journal."""
        self.sent = max(self.sent, self.sender.received)
        self.sender.owe(self.sent)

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
        self.note(Incident(time_s=self._clock.now(), detail=detail[:MAX_TEXT]))

    def note(self, note: Note, *, unless_replaced: bool = False) -> None:
        """Store a note with the run; `unless_replaced`, only if this process dies first."""
        self._journal.append(f"notes-{self.index}", note.model_dump())
        if not unless_replaced:
            self.sender.note(note)

    def reload(self, index: int) -> Frame:
        """Put a frame together again from its saved planes."""
        if (sent := self._stacks.get(index)) is None:
            raise MicroscopeError("the journal does not say which stack it is")
        deadline = self._last_sent + _SAVING_S
        while True:
            stack = self._reassemble(self._saved(sent.time))
            if (stack and self._count(stack) >= sent.planes) or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        if stack is None:
            raise MicroscopeError(f"too few planes of time point {sent.time} were saved")
        (z, y, x), nuclei = sent.offset_um, stack.images.pop(self._layout.nuclei)
        return Frame(nuclei, sent.time_s, (z, y, x), stack.images)

    def _repeat_notes(self) -> None:
        notes = map(_NOTE.validate_python, self._journal.items(f"notes-{self.index}"))
        for note in {n.number if isinstance(n, Trigger) else n: n for n in notes}.values():
            self.sender.note(note)

    def _report_once(self, detail: str) -> None:
        if detail not in self._reported:
            self._reported.add(detail)
            self.report(detail)

    def _send(self, stacks: Iterable[Stack]) -> None:
        for stack in stacks:
            self.ended_s[stack.time_s] = stack.ended_s
            if len(self.ended_s) > _REMEMBERED_STACKS:
                del self.ended_s[next(iter(self.ended_s))]
            sent = _Sent(stack.time, stack.time_s, self._offset(stack), self._count(stack))
            self._stacks[self.sent], self._last_sent = sent, time.monotonic()
            self._journal.append(f"stacks-{self.index}", [self.sent, *sent])
            nuclei = stack.images.pop(self._layout.nuclei)
            if self.sender.send(nuclei, stack.time_s, sent.offset_um, stack.images, copy=False):
                self.sent, self.last = self.sent + 1, sent

    def _count(self, stack: Stack) -> int:
        return sum(len(self._layout.slots) - len(missing) for missing in stack.missing.values())

    def _reassemble(self, planes: Iterable[tuple[Image, Plane]]) -> Stack | None:
        assembler = Assembler(self._layout, 0, report=lambda _: None)
        stacks: list[Stack] = []
        for image, plane in planes:
            with suppress(ValueError):  # it was reported when it came from the camera
                stacks += assembler.add(image, plane, 0.0)
        return next(iter([*stacks, *assembler.flush()]), None)

    def _offset(self, stack: Stack) -> list[float]:
        """Where the stack lies in the specimen, compared plane by plane with the first one."""
        stage = np.full((len(self._layout.slots), 3), np.nan)
        stage[[*stack.stage]] = np.array([*stack.stage.values()], float)
        if self._first_stage is None:
            self._first_stage = stage
            self._journal.write(f"stage-{self.index}", stage.tolist())
        moves = stage - self._first_stage
        x, y, z = (next(iter(axis[~np.isnan(axis)]), 0.0) for axis in moves.T)
        z *= np.sign(self._layout.step_um or 1)
        if self._calibration:
            return [z, *self._calibration.to_image((x, y))]
        if x or y:
            self._report_once("the stage moved, and without a calibration that counts as drift")
        return [z, 0.0, 0.0]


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
