"""Tracks frames into a run. `track` and `serve` both go through here."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from livelineage import tracker
from livelineage.acquisition.stream import Frame, Image, StreamInfo, explain
from livelineage.config import Config
from livelineage.errors import RunError
from livelineage.picture import draw_tracks
from livelineage.store import Run, RunInfo, RunWriter, State, schema
from livelineage.tracker.results import FrameResult

if TYPE_CHECKING:
    from livelineage.tracker import Device

_log = logging.getLogger(__name__)


class Recorder:
    """A tracker and the run that it fills. It must be closed, whatever happens."""

    def __init__(self, folder: Path, stream: StreamInfo, config: Config, device: "Device") -> None:
        self.folder = folder
        self.tracked = 0
        self._stream = stream
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._last_image: Image | None = None
        self._unstored: tuple[Frame, FrameResult] | None = None
        try:
            self._tracker = tracker.Tracker(
                stream.voxel_size,
                settings=config.settings,
                device=device,
                mask=config.mask,
                stage_timer=self.stage,
            )
        except ValueError as error:
            raise RunError(explain(error)) from error
        info = RunInfo(
            software=f"livelineage {version('livelineage')}",
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            device=device.name,
            device_description=device.description,
            settings=config.settings.model_dump(mode="json"),
            mask=None if config.mask is None else schema.MASK,
            images=stream.images,
            voxel_size=stream.voxel_size,
            interval_s=stream.interval_s,
            length_unit="pixel" if stream.voxel_size is None else "um",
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

    def add(self, frame: Frame) -> FrameResult:
        """Track and store the next frame, or raise RunError naming it."""
        time_s = self._stream.time_of(self.tracked, frame.time_s)
        try:
            result = self._tracker.step(frame.image, time_s=time_s, offset_um=frame.offset_um)
        except tracker.FrameError as error:
            raise RunError(str(error)) from error
        except MemoryError as error:
            raise RunError(f"frame {self.tracked}: out of memory; crop the images") from error
        self._unstored = replace(frame, time_s=time_s), result
        self._store()
        return result

    def close(self, state: State, reason: str | None = None, skipped: int = 0) -> None:
        """Make every tracked frame final and record how the run ended. An empty run is removed."""
        if self._last_image is None:
            self._writer.discard()
            return
        try:
            self._store()  # after a failed write, so that later frames never follow a hole
            self._writer.flush(self._stream.position, self._tracker.finish())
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
                draw_tracks(Run(self.folder), image, self.tracked - 1)
        except Exception as error:  # the tracks are stored, and matter more than their picture
            _log.warning("No picture for %s: %s", self.folder, explain(error))
