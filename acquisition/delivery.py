"""The sender's side of the conversation, held on a thread of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.connection import SenderError, connect
from livelineage.acquisition.notes import Note
from livelineage.acquisition.stream import Image, explain
from livelineage.acquisition.waker import Waker

_PING_S = 0.5
_ANSWER_S = 3.0  # a live server repeats its status every second
_log = logging.getLogger(__name__)


class Delivery:
    """Holds frames until the server releases them, and sends them as credit allows."""

    def __init__(self, endpoint: str, start: protocol.Start, timeout_s: float) -> None:
        self._endpoint, self._start, self._timeout_s = endpoint, start, timeout_s
        self._socket = connect(endpoint, protocol.MAX_HEADER_BYTES)
        self._changed = threading.Condition()  # guards everything below
        self._held: dict[int, tuple[protocol.FrameHeader, list[Image]]] = {}
        self._notes: deque[Note] = deque()
        self._sent = self._noted = 0
        self._end: protocol.End | None = None
        self._heard = time.monotonic()
        self._next_ping = 0.0
        self._silent = self._stopped = False
        self.held_bytes = 0
        self.queued = 0
        self.status: protocol.Status | None = None
        self.failure: str | None = None

        self._waker = Waker()
        self._thread = threading.Thread(target=self._run, name="livelineage-sender", daemon=True)
        self._thread.start()

    @property
    def answering(self) -> bool:
        """Whether the run is open and the server has spoken lately."""
        heard = time.monotonic() - self._heard < _ANSWER_S
        return heard and self.status is not None and self.failure is None

    def put(self, header: protocol.FrameHeader, pixels: list[Image]) -> None:
        """Queue the next frame, as one image for each channel."""
        with self._changed:
            self._held[header.index] = header, pixels
            self.held_bytes += sum(image.nbytes for image in pixels)
            self.queued += 1
        self._waker.wake()

    def note(self, note: Note) -> None:
        """Queue a note for the run's record."""
        with self._changed:
            self._notes.append(note)
            self._next_ping = 0.0
        self._waker.wake()

    def end(self, end: protocol.End) -> None:
        """Ask the server to close the run after the queued frames."""
        with self._changed:
            self._end, self._next_ping = end, 0.0
        self._waker.wake()

    def wait(self, reached: Callable[[protocol.Status], bool]) -> None:
        """Block until the run's status meets a condition, or raise SenderError."""
        began = time.monotonic()
        with self._changed:
            while self.failure is None:
                if self.status is not None and reached(self.status):
                    return
                patience = max(began, self._heard) + self._timeout_s - time.monotonic()
                if patience <= 0:
                    raise SenderError(self._describe_silence())
                self._changed.wait(min(patience, _PING_S))  # Windows sees Ctrl-C between waits
            raise SenderError(self.failure)

    def stop(self) -> None:
        """End the thread, whatever is still queued."""
        self._stopped = True
        self._waker.wake()
        self._thread.join()

    def _describe_silence(self) -> str:
        if self.status is None:
            return (
                f"no server answered at {self._endpoint} within {self._timeout_s:g} s; "
                "start one with `livelineage serve`"
            )
        return (
            f"the server at {self._endpoint} has been silent for {self._timeout_s:g} s, "
            f"after tracking {self.status.tracked} of {self.queued} frames"
        )

    def _run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._waker.fileno(), zmq.POLLIN)
        try:
            while not self._stopped:
                with self._changed:
                    self._receive()
                    self._transmit()
                    self._warn_of_silence()
                    self._changed.notify_all()
                poller.poll(50)
                self._waker.clear()
        except Exception as error:
            _log.error("Live tracking has stopped: %s", explain(error))
            with self._changed:
                self.failure = explain(error)
                self._held.clear()
                self._changed.notify_all()
        finally:
            self._socket.close()
            self._waker.close()

    def _receive(self) -> None:
        while self._socket.poll(0):
            reply = protocol.decode_reply(self._socket.recv_multipart()[0])
            if isinstance(reply, protocol.Error):
                raise SenderError(f"the server at {self._endpoint} reports: {reply.message}")
            if not isinstance(reply, protocol.Status):
                continue
            while self._notes and self._noted < reply.noted:
                self._notes.popleft()
                self._noted, self._next_ping = self._noted + 1, 0.0
            for index in range(self.status.released if self.status else 0, reply.released):
                self.held_bytes -= sum(image.nbytes for image in self._held.pop(index)[1])
            self._sent = reply.received if reply.resend else max(self._sent, reply.received)
            self.status, self._heard = reply, time.monotonic()

    def _transmit(self) -> None:
        with suppress(zmq.Again):  # not connected: try again on the next round
            while self.status and self._sent < min(self.queued, self.status.credit):
                header, pixels = self._held[self._sent]
                parts: list[bytes | memoryview] = [protocol.encode(header)]
                parts += (image.data for image in pixels)
                self._socket.send_multipart(parts, zmq.NOBLOCK, copy=False)
                self._sent += 1
                if self._end is not None and self._sent == self.queued:
                    self._next_ping = 0.0
            if time.monotonic() >= self._next_ping:
                self._socket.send(protocol.encode(self._heartbeat()), zmq.NOBLOCK)
                self._next_ping = time.monotonic() + _PING_S

    def _heartbeat(self) -> protocol.Request:
        if self.status is None:
            return self._start
        if self._end is not None and self._sent == self.queued and not self._notes:
            return self._end
        notes = tuple(islice(self._notes, protocol.MAX_NOTES))
        token = self._start.token
        return protocol.Ping(token=token, sent=self._sent, first_note=self._noted, notes=notes)

    def _warn_of_silence(self) -> None:
        silent = time.monotonic() - self._heard > self._timeout_s + 2 * _PING_S
        if silent and not self._silent:
            _log.warning("Frames are waiting in memory: %s", self._describe_silence())
        self._silent = silent
