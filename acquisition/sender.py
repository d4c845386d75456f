"""Streams frames from an acquisition script to a server."""

import logging
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from livelineage.acquisition import protocol
from livelineage.acquisition.buffers import Buffers
from livelineage.acquisition.connection import KeyPath, SenderError, connect
from livelineage.acquisition.delivery import Delivery
from livelineage.acquisition.notes import Note
from livelineage.acquisition.outbox import Outbox, Packed
from livelineage.acquisition.spill import Spill
from livelineage.acquisition.stream import Frame, explain
from livelineage.acquisition.waker import Waker

MEMORY_LIMIT = 4 * 2**30
_log = logging.getLogger(__name__)


class Sender:
    """Sends a movie to `livelineage serve` without ever making the camera wait.

    Parameters
    ----------
    endpoint
        Where the server listens. It may start later than the sender.
    name
        The run's name, which becomes its folder on the server.
    voxel_size
        (z, y, x) or (y, x) in micrometres. Without it, 2D images are tracked in pixels.
    interval_s
        Seconds between frames, for frames that are sent without a time.
    position
        Index of the stage position, for the run's record.
    images
        Where the images are saved, for the run's record.
    channels
        Names of the other channels, in which each nucleus is measured.
    affine
        In place of `voxel_size` for a skewed stack: the 3 × 3 matrix from (plane, row, column)
        to micrometres of z, y, x.
    calibrated
        False if `voxel_size` gives only the ratio of the steps, in pixels.
    read_as
        The `pattern`, `axes` and `channel` with which `images` can be opened.
    key
        The client's file from `livelineage keys`, for a server on another computer.
    resume
        A text that is unique to this movie. A sender with the same one goes on with its run.
    reload
        Reads a frame from the saved images, given its index. With it, none is ever dropped.
    owed
        The number of frames that come before the first `send`, and that `reload` can give.
    memory_limit
        Bytes of frames that may wait in memory, besides those that are being sent.
    spill
        Where further frames wait.
    timeout_s
        How long `wait` and `close` put up with a silent server. A busy one is not silent.

    Raises
    ------
    SenderError
        If an argument is not valid.
    """

    def __init__(
        self,
        endpoint: str = protocol.DEFAULT_ENDPOINT,
        *,
        name: str,
        voxel_size: Sequence[float] | None = None,
        interval_s: float | None = None,
        position: int = 0,
        images: str | None = None,
        channels: Sequence[str] = (),
        affine: ArrayLike | None = None,
        calibrated: bool = True,
        read_as: Mapping[str, object] | None = None,
        key: KeyPath = None,
        resume: str | None = None,
        reload: Callable[[int], Frame] | None = None,
        owed: int = 0,
        memory_limit: int = MEMORY_LIMIT,
        spill: Spill | None = None,
        timeout_s: float = 30.0,
    ) -> None:
        stream = {
            "voxel_size": voxel_size,
            "interval_s": interval_s,
            "position": position,
            "images": images,
            "channels": channels,
            "affine": affine,
            "calibrated": calibrated,
            "read_as": read_as,
        }
        try:
            self._start = protocol.Start.model_validate(
                {"token": secrets.token_hex(16), "name": name, "stream": stream, "resume": resume}
            )
        except ValueError as error:
            raise SenderError(explain(error)) from None
        self.endpoint, self.token, self.stream = endpoint, self._start.token, self._start.stream
        self.key = key
        self._lock, self._buffers = threading.Lock(), Buffers()
        self._first_skip = ""
        self._ended = self._closed = False
        socket, self._waker = connect(endpoint, protocol.MAX_HEADER_BYTES, key), Waker()
        self._outbox = Outbox(memory_limit, spill or Spill(), owed, self._waker.wake)
        if reload:
            self.reload_with(reload)
        self._delivery = Delivery(socket, self._start, self._outbox, self._waker, timeout_s)

    @property
    def answering(self) -> bool:
        """Whether the server has accepted the run and was heard in the last seconds."""
        return self._delivery.answering

    @property
    def failure(self) -> str | None:
        """Why the server refused or gave up the run, if it did."""
        return self._delivery.failure

    @property
    def pause(self) -> str | None:
        """Why the server has put the run off, if it has. The sender keeps asking."""
        return self._delivery.pause

    @property
    def finished(self) -> bool:
        """Whether the server has closed the run, as it was asked to."""
        return self._delivery.status is not None and self._delivery.status.finished

    @property
    def received(self) -> int:
        """Frames that the server has, which for a resumed run includes an earlier sender's."""
        return self._delivery.status.received if self._delivery.status else 0

    @property
    def tracked(self) -> int:
        """Frames that the server has tracked, or knows to be lost."""
        return self._delivery.status.tracked if self._delivery.status else 0

    @property
    def backlog(self) -> int:
        """Frames that `send` accepted and the server has not tracked yet."""
        return max(self._outbox.count - self.tracked, 0)

    @property
    def lost(self) -> int:
        """Frames that `send` accepted, and of which no copy was left when their turn came."""
        return len(self._outbox.lost)

    @property
    def skipped(self) -> int:
        """Frames that will never be tracked: those lost, and those that `send` did not accept."""
        return self._delivery.skipped + self.lost

    def reload_with(self, reload: Callable[[int], Frame]) -> None:
        """Like the argument `reload`, for images whose place is known only later."""
        self._outbox.reload = lambda index: self._pack(index, index, reload(index), copy=False)

    def owe(self, count: int) -> None:
        """Like the argument `owed`: the next `send` gives the frame with this index."""
        with self._lock:
            self._outbox.owe(count)

    def send(
        self,
        image: ArrayLike,
        time_s: float | None = None,
        offset_um: Sequence[float] = (0.0, 0.0, 0.0),
        channels: Mapping[str, ArrayLike] | None = None,
        *,
        copy: bool = True,
    ) -> bool:
        """Queue a copy of one time point, (z, y, x) or (y, x), and return at once.

        `offset_um` is where the image's first voxel lies relative to the first frame's, as
        z, y, x. `channels` holds the images of other channels, by name. With `copy=False` the
        arrays must never change again.

        Nothing is raised into the acquisition: a frame that cannot be queued is logged and
        counted, False is returned, and `close` raises.
        """
        with self._lock:
            index = self._outbox.count
            number = index + self._delivery.skipped
            try:
                if self._ended or self._closed or self.failure:
                    raise SenderError(self.failure or "the sender is closed")
                if self.finished:
                    raise SenderError("the run has finished")
                others = {name: np.asarray(each) for name, each in (channels or {}).items()}
                z, y, x = offset_um
                frame = Frame(np.asarray(image), time_s, (z, y, x), others)
                self._outbox.put(*self._pack(index, number, frame, copy=copy))
                self._waker.wake()
            except Exception as error:
                self._delivery.skipped += 1
                self._first_skip = self._first_skip or f"frame {number}: {explain(error)}"
                _log.error("Frame %d will not be tracked: %s", number, explain(error))
                return False
            return True

    def note(self, note: Note) -> None:
        """Add a trigger or an incident to the run's record. Returns at once."""
        if not self.failure:
            self._delivery.note(note)

    def wait(self, backlog: int = 0) -> None:
        """Block until the run is accepted and at most `backlog` frames are left to track.

        Call it before an acquisition to check the server, or to pace a source that can wait.
        Raises SenderError if the server is silent, refuses the run or fails.
        """
        self._delivery.wait(lambda status: self._outbox.count - status.tracked <= backlog)

    def end(self, interrupted: str | None = None) -> None:
        """Ask the server to finish the run, and return at once. `close` must still follow."""
        with self._lock:
            if not self._ended:
                self._ended = True
                self._delivery.end(
                    protocol.End(
                        token=self._start.token,
                        sent=self._outbox.count,
                        skipped=self._delivery.skipped,
                        interrupted=interrupted and interrupted[:2000],
                    )
                )

    def close(self, interrupted: str | None = None) -> None:
        """Block until the server has finished the run.

        `interrupted` is the reason, if the movie was cut short. Raises SenderError unless every
        frame was tracked.
        """
        with self._lock:
            if self._closed:
                return
            self._closed = True
        try:
            self.end(interrupted)
            self._delivery.wait(lambda status: status.finished)
        finally:
            self.detach()
        if self.skipped:
            first = self._first_skip or f"frame {min(self._outbox.lost)}: no copy of it was left"
            raise SenderError(f"{self.skipped} frame(s) were skipped, first {first}")

    def abandon(self) -> None:
        """Close without waiting for a server that does not answer, and without raising."""
        if self.answering:
            with suppress(SenderError):
                self.close("abandoned by the sender")
        self.detach()

    def detach(self) -> None:
        """Stop at once and leave the run open, for a later sender to resume."""
        self._closed = True
        self._delivery.stop()
        self._buffers = Buffers()  # frees the spares

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        elif isinstance(error, SenderError):
            self.abandon()
        else:
            try:
                self.close(interrupted=explain(error))
            except SenderError as second:  # the acquisition's own error matters more
                _log.error("%s", second)

    def _pack(self, index: int, number: int, frame: Frame, *, copy: bool) -> Packed:
        array = frame.image
        for name, other in frame.channels.items():
            if name not in self.stream.channels:
                raise SenderError(f"{name!r} is not one of the sender's channels")
            if (other.shape, other.dtype) != (array.shape, array.dtype):
                raise SenderError(f"channel {name!r} differs from the nuclei's in shape or type")
        header = protocol.FrameHeader.model_validate(
            {
                "token": self._start.token,
                "index": index,
                "shape": array.shape,
                "dtype": array.dtype.name,
                "time_s": self.stream.time_of(number, frame.time_s),
                "offset_um": frame.offset_um,
                "channels": tuple(frame.channels),
            }
        )
        images = array, *frame.channels.values()
        return header, list(map(self._buffers.copy if copy else protocol.wire_pixels, images))
