"""The sender's side of the conversation, held on a thread of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.connection import Redialler, SenderError
from livelineage.acquisition.notes import Note
from livelineage.acquisition.outbox import Outbox
from livelineage.acquisition.stream import explain
from livelineage.acquisition.waker import Waker

_PING_S = 0.5
_ANSWER_S = 3.0  # a live server repeats its status every second
_log = logging.getLogger(__name__)


class Delivery:
    """Sends the outbox's frames as credit allows, and opens the run again if the server lost it."""

    def __init__(
        self,
        socket: zmq.Socket[bytes],
        start: protocol.Start,
        outbox: Outbox,
        waker: Waker,
        timeout_s: float,
    ) -> None:
        self._socket, self._start, self._timeout_s = socket, start, timeout_s
        self._outbox, self._waker = outbox, waker
        self._redialler = Redialler(socket)
        self._endpoint = self._redialler.endpoint
        self._doubt = ", or check its key" if socket.mechanism == zmq.CURVE else ""
        self._changed = threading.Condition()  # guards everything below
        self._notes: deque[Note] = deque()
        self._sent = self._noted = 0
        self._end: protocol.End | None = None
        self._heard = time.monotonic()
        self._next_ping = 0.0
        self._open = self._silent = self._stopped = False
        self.skipped = 0
        """Frames that never got an index."""
        self.status: protocol.Status | None = None
        self.pause: str | None = None
        """Why the server has put the run off."""
        self.failure: str | None = None

        self._thread = threading.Thread(target=self._run, name="livelineage-sender", daemon=True)
        self._thread.start()

    @property
    def answering(self) -> bool:
        """Whether the run is open and the server has spoken lately."""
        heard = time.monotonic() - self._heard < _ANSWER_S
        return heard and self._open and self.failure is None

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
        if self.pause:
            return f"the server at {self._endpoint} reports: {self.pause}"
        if self.status is None:
            return (
                f"no server answered at {self._endpoint} within {self._timeout_s:g} s; "
                f"start one with `livelineage serve`{self._doubt}"
            )
        return (
            f"the server at {self._endpoint} has been silent for {self._timeout_s:g} s, "
            f"after tracking {self.status.tracked} of {self._outbox.count} frames"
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
                self._changed.notify_all()
        finally:
            self._outbox.close()
            self._socket.close()
            self._waker.close()

    def _receive(self) -> None:
        while self._socket.poll(0):
            reply = protocol.decode_reply(self._socket.recv_multipart()[0])
            if isinstance(reply, protocol.Status):
                self._advance(reply)
            elif isinstance(reply, protocol.Error):
                if reply.code not in ("paused", "unknown_run"):
                    raise SenderError(f"the server at {self._endpoint} reports: {reply.message}")
                self._open = False
                if reply.code == "paused" and reply.message != self.pause:
                    self.pause = reply.message
                    _log.warning("Frames are waiting: %s", self._describe_silence())

    def _advance(self, status: protocol.Status) -> None:
        if status.finished and self._end is None and self._outbox.count < max(status.received, 1):
            raise SenderError(f"run {self._start.name!r} already exists, and has finished")
        while self._notes and self._noted < status.noted:
            self._notes.popleft()
            self._noted, self._next_ping = self._noted + 1, 0.0
        self._outbox.settle(status.tracked, status.released)
        again = status.resend or not self._open
        self._sent = status.received if again else max(self._sent, status.received)
        if not self._open:
            self._next_ping = 0.0
            if status.received or self.status:
                _log.info("Run %r goes on from frame %d.", self._start.name, status.received)
        self.status, self._heard, self._open, self.pause = status, time.monotonic(), True, None

    def _transmit(self) -> None:
        with self._redialler.sending():
            while self._open and (parts := self._next_frame()):
                self._socket.send_multipart(parts, zmq.NOBLOCK, copy=False)
                self._sent += 1
                if self._end is not None and self._sent == self._end.sent:
                    self._next_ping = 0.0
            if time.monotonic() >= self._next_ping:
                self._socket.send(protocol.encode(self._heartbeat()), zmq.NOBLOCK)
                self._next_ping = time.monotonic() + _PING_S

    def _next_frame(self) -> list[bytes | memoryview] | None:
        packed = self._outbox.take(self._sent)  # even without credit, so that it is read ahead
        if self.status is None or self._sent >= self.status.credit:
            return None
        if packed:
            return [protocol.encode(packed[0]), *(image.data for image in packed[1])]
        if self._sent in self._outbox.lost:
            return [protocol.encode(protocol.Lost(token=self._start.token, index=self._sent))]
        return None

    def _heartbeat(self) -> protocol.Request:
        if not self._open:
            return self._start
        if self._end is not None and self._sent >= self._end.sent and not self._notes:
            return self._end
        return protocol.Ping(
            token=self._start.token,
            sent=self._sent,
            queued=self._outbox.count,
            skipped=self.skipped,
            first_note=self._noted,
            notes=tuple(islice(self._notes, protocol.MAX_NOTES)),
        )

    def _warn_of_silence(self) -> None:
        silent = time.monotonic() - self._heard > self._timeout_s + 2 * _PING_S
        if silent and not (self._silent or self.pause):
            _log.warning("Frames are waiting: %s", self._describe_silence())
        self._silent = silent
