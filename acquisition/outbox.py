"""Keeps a sender's frames until the server releases them: in memory, on disk, or as a debt."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from livelineage.acquisition.connection import SenderError
from livelineage.acquisition.protocol import FrameHeader
from livelineage.acquisition.spill import Spill, SpillFile
from livelineage.acquisition.stream import Image, explain

Packed = tuple[FrameHeader, list[Image]]
_READY = 2  # the frames that are next to be sent stay in memory, beyond the limit
_GLANCE_S = 0.2
_RETRY_S = 10.0  # for which saved images may be out of reach before frames are given up
# A burst may wait for the disk, but a disk slower than the camera must not slow the recording.
_MOST_PATIENCE_S, _PATIENT_SHARE = 2.0, 0.1
_log = logging.getLogger(__name__)


@dataclass
class _Held:
    header: FrameHeader
    since: float = field(default_factory=time.monotonic)
    slots: list[int] = field(default_factory=list)


class Outbox:
    """A thread of its own moves frames, so that neither camera nor socket waits for a disk."""

    def __init__(
        self, memory_limit: int, spill: Spill, owed: int, wake: Callable[[], None]
    ) -> None:
        self.count = owed
        self.reload: Callable[[int], Packed] | None = None
        """Reads a frame from the saved images."""
        self.lost: set[int] = set()
        self._limit, self._file, self._wake = memory_limit, SpillFile(spill), wake
        self._changed = threading.Condition()  # guards everything but the file
        self._held: dict[int, _Held] = {}
        self._pixels: dict[int, list[Image]] = {}
        self._freed: list[int] = []
        self._bytes = self._tracked = self._released = 0
        self._next: int | None = None  # to be sent; unknown until the server answers
        self._full: str | None = None  # why nothing more can leave the memory
        self._patience_s, self._last_put = _MOST_PATIENCE_S, time.monotonic()
        self._failing_since: float | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="livelineage-outbox", daemon=True)
        self._thread.start()

    def put(self, header: FrameHeader, pixels: list[Image]) -> None:
        """Take the next frame, or raise SenderError if it can be neither kept nor owed."""
        size, now = sum(image.nbytes for image in pixels), time.monotonic()
        with self._changed:
            if not (self._fits(size) or self.reload):
                earned = _PATIENT_SHARE * (now - self._last_put)
                patience = min(self._patience_s + earned, _MOST_PATIENCE_S)
                self._full = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._fits(size) or self._full, patience)
                self._last_put = time.monotonic()
                self._patience_s = max(patience - (self._last_put - now), 0)
                if not self._fits(size):
                    cause = self._full or "the spill's disk is too slow"
                    raise SenderError(f"waiting frames fill the memory_limit, and {cause}")
            if self._fits(size) and self.count >= self._released:
                self._held[self.count] = _Held(header)
                self._keep(self.count, pixels)
            self.count += 1
            if self._spare_bytes > self._limit // 2:
                self._changed.notify_all()

    def owe(self, count: int) -> None:
        """Count frames up to this index as queued, to be reloaded if they are needed."""
        with self._changed:
            self.count = max(self.count, count)

    def take(self, index: int) -> Packed | None:
        """Make this the next frame to be sent. None if it is not in memory yet, or lost."""
        with self._changed:
            self._next = index
            if self._wanted() is not None:
                self._changed.notify_all()
            if index not in self._pixels:
                return None
            held = self._held[index]
            waited = {"waited_s": round(time.monotonic() - held.since, 4)}
            return held.header.model_copy(update=waited), self._pixels[index]

    def settle(self, tracked: int, released: int) -> None:
        """Let go of what the server no longer needs, or needs only if it dies."""
        with self._changed:
            done = tracked if self.reload else released
            for index in range(min(self._released, done), min(done, self.count)):
                self._forget(index)
            self._tracked, self._released = tracked, done

    def close(self) -> None:
        """Drop every frame, and end the thread."""
        with self._changed:
            self._closed = True
            self._pixels.clear()
            self._changed.notify_all()

    @property
    def _ready(self) -> range:
        return range(self._next or 0, (self._next or 0) + _READY)

    @property
    def _spare_bytes(self) -> int:
        ready = (image for index in self._ready for image in self._pixels.get(index, ()))
        return self._bytes - sum(image.nbytes for image in ready)

    def _fits(self, size: int) -> bool:
        spare = self._spare_bytes
        return not spare or spare + size <= self._limit or self.count in self._ready

    def _keep(self, index: int, pixels: list[Image]) -> None:
        self._pixels[index] = pixels
        self._bytes += sum(image.nbytes for image in pixels)

    def _unload(self, index: int) -> None:
        self._bytes -= sum(image.nbytes for image in self._pixels.pop(index, ()))

    def _forget(self, index: int) -> None:
        self._unload(index)
        if held := self._held.pop(index, None):
            self._freed += held.slots

    def _wanted(self) -> int | None:
        if self._next is None:
            return None
        absent = (i for i in self._ready if i not in self._pixels and i not in self.lost)
        return next((index for index in absent if self._released <= index < self.count), None)

    def _surplus(self) -> int | None:
        """The newest frame in memory, which will be needed last, if there are too many."""
        if self._spare_bytes <= self._limit // 2:
            return None
        return next(index for index in reversed(self._pixels) if index not in self._ready)

    def _run(self) -> None:
        try:
            while not self._closed:
                with self._changed:
                    freed, self._freed = self._freed, []
                    wanted, surplus = self._wanted(), None if self._full else self._surplus()
                self._file.free(freed)
                if self._file.crowding:
                    self._give_way()
                elif wanted is not None:
                    self._fetch(wanted)
                elif surplus is not None:
                    self._put_away(surplus)
                else:
                    with self._changed:
                        if self._wanted() is None and (self._full or self._surplus() is None):
                            self._changed.wait(_GLANCE_S)
                            self._full = None
        finally:
            self._file.close()

    def _give_way(self) -> None:
        """The recording needs the disk more than the frame at the file's end does."""
        with self._changed:
            last = self._file.slots - 1
            for index, held in reversed(self._held.items()):
                if last in held.slots:
                    self._freed, held.slots = self._freed + held.slots, []
                    if index not in self._pixels:
                        del self._held[index]
                    break

    def _put_away(self, index: int) -> None:
        with self._changed:
            held, pixels = self._held.get(index), self._pixels.get(index)
        if held is None or pixels is None:
            return
        slots, refusal = held.slots, None
        try:
            slots = slots or self._file.write(pixels)
        except OSError as error:
            refusal = explain(error)
        with self._changed:
            if index not in self._held:
                self._freed += [slot for slot in slots if slot not in held.slots]
            elif slots:
                held.slots = slots
                self._unload(index)
            elif self.reload:
                self._forget(index)
            elif (oldest := next(iter(self._held))) < self._tracked:
                self._forget(oldest)  # it was kept only in case the server dies
            else:
                self._full = refusal
            self._changed.notify_all()

    def _fetch(self, index: int) -> None:
        with self._changed:
            held = self._held.get(index)
        try:
            if held and held.slots:
                header = held.header
                pixels = [self._file.read(slot, header.shape, header.dtype) for slot in held.slots]
            elif self.reload:
                header, pixels = self.reload(index)
            else:
                raise SenderError("no copy of it is left")
        except Exception as error:
            self._miss(index, held, error)
            return
        self._failing_since = None
        with self._changed:
            if index >= self._released and not self._closed:
                self._held.setdefault(index, _Held(header))
                self._keep(index, pixels)
        self._wake()

    def _miss(self, index: int, held: _Held | None, error: Exception) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        if self.reload and time.monotonic() - self._failing_since < _RETRY_S:
            time.sleep(_GLANCE_S)
            return
        with self._changed:
            self._forget(index)
            if index >= self._released and not (held and self.reload):
                _log.error("Frame %d will not be tracked: %s", index, explain(error))
                self.lost.add(index)
        self._wake()
