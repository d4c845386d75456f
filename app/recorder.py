"""Tracks frames into a run. `track` and `serve` both go through here."""

import hashlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from livelineage import tracker
from livelineage.acquisition.notes import Note
from livelineage.acquisition.stream import Frame, Image, StreamInfo, checksum, explain
from livelineage.acquisition.updates import Update
from livelineage.announcer import Announcer
from livelineage.config import Config
from livelineage.errors import PausedError, RunError
from livelineage.picture import draw_tracks
from livelineage.previews import Previewer
from livelineage.store import Run, RunInfo, RunWriter, State, schema
from livelineage.store.checkpoint import Progress
from livelineage.stream_tracker import StreamTracker
from livelineage.tracker.results import FinalFrame, FrameResult

if TYPE_CHECKING:
    from livelineage.tracker import Device
    from livelineage.tracker.lookahead import Lookahead

CHECKPOINT_S = 1.0
"""The least time between two checkpoints."""
CHECKPOINT_SHARE = 0.02
"""The most of a run's time that they take."""
_PICTURE_VOXELS = 2**24
_log = logging.getLogger(__name__)


class Recorder:
    """A tracker and the run that it fills. It must be closed, whatever happens.

    With a `key`, the digest of what identifies its frames, it takes checkpoints, and goes on from
    the last one of an unfinished run with that key. Such a run is not changed before `add`.
    """

    def __init__(
        self,
        folder: Path,
        stream: StreamInfo,
        config: Config,
        device: "Device",
        publish: Callable[[Update], None] | None = None,
        key: str | None = None,
        lookahead: "Lookahead | None" = None,
    ) -> None:
        self.folder, self._stream = folder, stream
        self._last_image: Image | None = None
        self._unstored: tuple[Frame, FrameResult] | None = None
        self._tracker = StreamTracker(stream, config, device, self.stage, lookahead)
        self._announcer = Announcer(stream, publish) if publish else None
        self._info = info = _describe(stream, config, device)
        fresh = Progress(
            key=key or "", stream=stream, setup=_setup(info, config), served=bool(publish)
        )
        self._writer = RunWriter(folder, info, config.mask, config.preset, fresh if key else None)
        self._previews = Previewer(folder, served=bool(publish))
        self.progress = self._writer.earlier or fresh
        self.saved = self.passed
        """Frames that the checkpoint covers."""
        self.seconds = defaultdict(float, self.progress.seconds)
        """Spent in each stage."""
        self.resumed = self._ahead = self._writer.earlier is not None
        self._next_save = time.monotonic() + CHECKPOINT_S if key else math.inf
        if self.tracked:
            self._restore()

    @property
    def tracked(self) -> int:
        """Frames tracked and stored."""
        return self.progress.tracked

    @property
    def passed(self) -> int:
        """Frames tracked or lost."""
        return self.progress.tracked + self.progress.lost

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time spent in the block to the run's total for a stage."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - began

    def add(self, frame: Frame, upcoming: Frame | None = None) -> FrameResult:
        """Track and store the next frame, or raise RunError naming it.

        Work starts on the `upcoming` frame meanwhile, if it is already at hand.
        """
        frame = replace(frame, time_s=self._stream.time_of(self.passed, frame.time_s))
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
        with self.stage("store"):
            self._previews.add(frame, result)
        return result

    def lose(self) -> None:
        """Count a frame that will never come."""
        self.progress.lost += 1

    def note(self, note: Note) -> None:
        """Store a trigger or an incident."""
        self._writer.note(note)

    def save_if_due(self) -> None:
        """Take a checkpoint, unless the last one is too recent for what it cost."""
        if time.monotonic() >= self._next_save:
            self._save()

    def close(
        self, state: State, reason: str | None = None, skipped: int = 0, *, announce: bool = True
    ) -> None:
        """Make every tracked frame final and record how the run ended. An empty run is removed.

        Unless it is "finished", the run can be resumed.
        """
        stored = 0
        try:
            stored = self._writer.final_frames
            # Past the checkpoint, a killed run may hold more than its tracker can give again.
            if self.tracked and not (self._ahead and stored > self.tracked and state != "finished"):
                self._conclude(save=state == "interrupted", announce=announce)
        except Exception as error:
            state, reason, stored = "failed", reason or explain(error), max(stored, 1)
            raise
        finally:
            self._previews.close()
            skipped += self.progress.lost
            info = {"state": state, "reason": reason, "skipped": skipped}
            try:
                if state == "finished":
                    self._writer.finish(self.progress, stage_seconds=self.seconds, **info)
                else:
                    self._writer.update(stage_seconds=self.seconds, **info)
            finally:
                self._writer.close(discard=not (self.tracked or stored))

    def reopen(self) -> None:
        """Show that a resumed run is being tracked again, perhaps on another device."""
        device = self._info.model_dump(include={"device", "device_description"})
        self._writer.update(state="running", reason=None, **device)

    def leave(self) -> None:
        """Close a resumed run as it was found."""
        self._writer.close()

    def _conclude(self, *, save: bool, announce: bool) -> None:
        self._store()  # after a failed write, so that later frames never follow a hole
        if save:
            with suppress(PausedError):  # the last frames may fit where a checkpoint does not
                self._save()
        self._rewind()
        final = self._tracker.finish()
        self._store_masks(final)
        self._writer.flush(self._stream.position, final)
        if self._announcer and announce:
            self._announcer.finish(final)
        self._previews.finish(final)
        if self._last_image is not None:
            self._draw(self._last_image)

    def _save(self) -> None:
        if self.saved == self.passed or not self.progress.key:
            return
        began = time.monotonic()
        with self.stage("checkpoint"):
            arrays = self._tracker.checkpoint()
            if self._announcer:
                arrays |= self._announcer.checkpoint()
            if (image := self._last_image) is not None and not self._tracker.deskew:
                # Senders hold their frames until a checkpoint, so it has to stay cheap.
                planes = image[:: 1 + image.size // _PICTURE_VOXELS]
                arrays["picture"] = np.fmax.reduce(planes) if image.ndim == 3 else image
            self.progress.seconds = dict(self.seconds)
            self._writer.save(self.progress, arrays)
        self.saved, cost = self.passed, time.monotonic() - began
        self._next_save = began + max(CHECKPOINT_S, cost / CHECKPOINT_SHARE)

    def _restore(self) -> None:
        try:
            arrays = self._writer.load()
            self._tracker.restore(arrays)
            if self._announcer:
                self._announcer.restore(arrays)
            self._last_image = arrays.get("picture")
        except Exception as error:
            self.leave()
            raise RunError(
                f"the checkpoint of {self.folder} cannot be read ({explain(error)}); "
                "track the images into a new run"
            ) from error

    def _rewind(self) -> None:
        if self._ahead:
            self.reopen()
            self._writer.rewind(self.progress)
            self._ahead = False

    def _store(self) -> None:
        if self._unstored is None:
            return
        frame, result = self._unstored
        progress = self.progress
        with self.stage("store"):
            self._rewind()
            if not self.tracked:
                unit = "frame" if frame.time_s is None else "s"
                self._writer.update(shape=frame.image.shape, time_unit=unit)
            self._store_masks(result.final)
            self._writer.add(self._stream.position, result, frame.time_s, frame.offset_um)
        self._unstored, self._last_image = None, frame.image
        progress.checksum = checksum(frame, progress.checksum)
        progress.final += len(result.final)
        progress.tracked += 1

    def _store_masks(self, frames: Iterable[FinalFrame]) -> None:
        """Before the frames themselves, so that a reader finds the mask of each final one."""
        for frame in frames:
            if (labels := frame.labels) is not None:
                from livelineage.store.masks import store_mask  # Zarr is slow to import

                labels = self._tracker.deskew.skewed(labels) if self._tracker.deskew else labels
                store_mask(self.folder, self._info, frame.t, labels, frame.nuclei["id"])

    def _draw(self, image: Image) -> None:
        try:
            with self.stage("picture"):
                draw_tracks(Run(self.folder), image, self.tracked - 1, self._tracker.deskew)
        except Exception as error:  # the tracks are stored, and matter more than their picture
            _log.warning("No picture for %s: %s", self.folder, explain(error))


def _describe(stream: StreamInfo, config: Config, device: "Device") -> RunInfo:
    return RunInfo(
        software=f"livelineage {version('livelineage')}",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        device=device.name,
        device_description=device.description,
        settings=config.settings.model_dump(mode="json"),
        mask=None if config.mask is None else schema.MASK,
        preset=config.preset.name if config.preset else None,
        preset_digest=config.preset.digest if config.preset else None,
        images=stream.images,
        read_as=stream.read_as,
        voxel_size=stream.voxel_size,
        affine=stream.affine,
        channels=stream.channels,
        interval_s=stream.interval_s,
        length_unit="um" if (stream.voxel_size or stream.affine) and stream.calibrated else "pixel",
    )


def _setup(info: RunInfo, config: Config) -> dict[str, object]:
    """What must not change within a run. The device may, so that a broken GPU does not end it."""
    mask = None if config.mask is None else hashlib.sha256(config.mask.tobytes()).hexdigest()
    return {
        "release": info.software,
        "settings": info.settings,
        "mask": mask,
        "--masks": config.masks,
        "preset": info.preset_digest,
    }
