"""Tracks frames into a run. `track` and `serve` both go through here."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from livelineage import tracker
from livelineage.acquisition.notes import Note
from livelineage.acquisition.stream import Frame, Image, StreamInfo, explain
from livelineage.acquisition.updates import Update
from livelineage.announcer import Announcer
from livelineage.config import Config
from livelineage.errors import RunError
from livelineage.picture import draw_tracks
from livelineage.store import Run, RunInfo, RunWriter, State, schema
from livelineage.stream_tracker import StreamTracker
from livelineage.tracker.results import FrameResult

if TYPE_CHECKING:
    from livelineage.tracker import Device

_log = logging.getLogger(__name__)


class Recorder:
    """A tracker and the run that it fills. It must be closed, whatever happens."""

    def __init__(
        self,
        folder: Path,
        stream: StreamInfo,
        config: Config,
        device: "Device",
        publish: Callable[[Update], None] | None = None,
    ) -> None:
        self.folder = folder
        self.tracked = 0
        self._stream = stream
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._last_image: Image | None = None
        self._unstored: tuple[Frame, FrameResult] | None = None
        self._tracker = StreamTracker(stream, config, device, self.stage)
        self._announcer = Announcer(stream, publish) if publish else None
        info = RunInfo(
            software=f"livelineage {version('livelineage')}",
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            device=device.name,
            device_description=device.description,
            settings=config.settings.model_dump(mode="json"),
            mask=None if config.mask is None else schema.MASK,
            images=stream.images,
            voxel_size=stream.voxel_size,
            affine=stream.affine,
            channels=stream.channels,
            interval_s=stream.interval_s,
            length_unit="um" if stream.voxel_size or stream.affine else "pixel",
        )
        self._writer = RunWriter(folder, info, config.mask)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time spent in the block to the run's total for a stage."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[name] += time.perf_counter() - began

    def add(self, frame: Frame, upcoming: Frame | None = None) -> FrameResult:
        """Track and store the next frame, or raise RunError naming it.

        Work starts on the `upcoming` frame meanwhile, if it is already at hand.
        """
        frame = replace(frame, time_s=self._stream.time_of(self.tracked, frame.time_s))
        try:
            result = self._tracker.step(frame, upcoming)
        except tracker.FrameError as error:
            raise RunError(str(error)) from error
        except MemoryError as error:
            raise RunError(f"frame {self.tracked}: out of memory; crop the images") from error
        self._unstored = frame, result
        self._store()
        if self._announcer:
            with self.stage("announce"):
                self._announcer.add(frame, result, self._tracker.predict())
        return result

    def note(self, note: Note) -> None:
        """Store a trigger or an incident."""
        self._writer.note(note)

    def close(self, state: State, reason: str | None = None, skipped: int = 0) -> None:
        """Make every tracked frame final and record how the run ended. An empty run is removed."""
        if self._last_image is None:
            self._writer.discard()
            return
        try:
            self._store()  # after a failed write, so that later frames never follow a hole
            final = self._tracker.finish()
            self._writer.flush(self._stream.position, final)
            if self._announcer:
                self._announcer.finish(final)
            self._draw(self._last_image)
        except Exception as error:
            state, reason = "failed", reason or explain(error)
            raise
        finally:
            try:
                self._writer.update(
                    state=state, reason=reason, skipped=skipped, stage_seconds=self._seconds
                )
            finally:
                self._writer.close()

    def _store(self) -> None:
        if self._unstored is None:
            return
        frame, result = self._unstored
        with self.stage("store"):
            if not self.tracked:
                unit = "frame" if frame.time_s is None else "s"
                self._writer.update(shape=frame.image.shape, time_unit=unit)
            self._writer.add(self._stream.position, result, frame.time_s, frame.offset_um)
        self._unstored, self._last_image = None, frame.image
        self.tracked += 1

    def _draw(self, image: Image) -> None:
        try:
            with self.stage("picture"):
                draw_tracks(Run(self.folder), image, self.tracked - 1, self._tracker.deskew)
        except Exception as error:  # the tracks are stored, and matter more than their picture
            _log.warning("No picture for %s: %s", self.folder, explain(error))
