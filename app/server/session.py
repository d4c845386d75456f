"""One sender's run, tracked on a thread of its own so that it can neither block nor harm others."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from livelineage.acquisition import protocol
from livelineage.acquisition.notes import Note
from livelineage.acquisition.stream import Frame, explain
from livelineage.acquisition.updates import Update
from livelineage.errors import RunError
from livelineage.recorder import Recorder
from livelineage.server.subscribers import Backlog
from livelineage.store import State

CREDIT = 3
"""Frames that a run may have in memory: one being tracked, one waiting, one on the wire."""
_MAX_UNSTORED_NOTES = 1024
OpenRun = Callable[[Callable[[Update], None]], Recorder]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Ending:
    state: State
    reason: str | None = None
    skipped: int = 0
    expected: bool = True
    """Whether the sender asked for it."""


class Session:
    """The server's side of one run. Its methods are for the socket's thread and never block."""

    def __init__(self, start: protocol.Start, open_run: OpenRun, wake: Callable[[], None]) -> None:
        self.name = start.name
        self.peer = b""
        self.heard = time.monotonic()
        self.reported: protocol.Reply | None = None
        self.updates = Backlog()
        self.opened = False
        self._token = start.token
        self._wake = wake
        self._inbox: queue.SimpleQueue[Frame | Note | _Ending] = queue.SimpleQueue()
        self._received = self._tracked = self._noted = 0
        self._ending = False
        self._outcome: protocol.Reply | None = None
        self._thread = threading.Thread(target=self._run, args=[open_run], name=start.name)
        self._thread.start()

    @property
    def active(self) -> bool:
        """Whether the run is still open."""
        return self._outcome is None

    def reply(self, sent: int = 0) -> protocol.Reply | None:
        """The state of the run, for a sender that claims `sent` frames; None until it is open."""
        if self._outcome is not None:
            return self._outcome
        return self._status(resend=sent > self._received) if self.opened else None

    def offer(self, index: int, frame: Frame) -> None:
        """Take a frame if it is the next one and within credit. The sender repeats any other."""
        if index == self._received < self._tracked + CREDIT and not self._ending and self.active:
            self._received += 1
            self._inbox.put(frame)

    def note(self, ping: protocol.Ping) -> None:
        """Take the notes that come next. The sender repeats any other."""
        for index, note in enumerate(ping.notes, ping.first_note):
            if index == self._noted and self._inbox.qsize() < _MAX_UNSTORED_NOTES and self.active:
                self._noted += 1
                self._inbox.put(note)

    def end(self, end: protocol.End) -> None:
        """Close the run, unless frames are still missing."""
        if end.sent <= self._received:
            state: State = "finished" if end.interrupted is None else "interrupted"
            self._close(_Ending(state, end.interrupted, end.skipped))

    def interrupt(self, reason: str) -> None:
        """Close the run after the frames that have arrived."""
        self._close(_Ending("interrupted", reason, expected=False))

    def join(self) -> None:
        """Wait until the run is closed."""
        self._thread.join()

    def _close(self, ending: _Ending) -> None:
        if not self._ending:
            self._ending = True
            self._inbox.put(ending)

    def _status(self, *, resend: bool = False, finished: bool = False) -> protocol.Status:
        tracked = self._tracked
        return protocol.Status(
            token=self._token,
            received=self._received,
            tracked=tracked,
            released=tracked,
            credit=tracked + CREDIT,
            noted=self._noted,
            resend=resend,
            finished=finished,
        )

    def _run(self, open_run: OpenRun) -> None:
        try:
            ending = self._track(open_run(self.updates.add))
            if not ending.expected:
                raise RunError(f"{ending.reason}")
            _log.info("Run %r %s after %d frames.", self.name, ending.state, self._tracked)
            if ending.skipped:
                _log.warning("The sender of run %r skipped %d frames.", self.name, ending.skipped)
            self._outcome = self._status(finished=True)
        except Exception as error:
            code = "failed" if self.opened else "refused"
            kept = " Earlier frames are kept." if self._tracked else ""
            message = f"run {self.name!r} {code}: {explain(error)[:2000].rstrip('.')}.{kept}"
            _log.error("%s", message, exc_info=not isinstance(error, RunError))
            self._outcome = protocol.Error(token=self._token, code=code, message=message)
        self.updates.close()
        self._inbox = queue.SimpleQueue()  # let go of frames that will never be tracked
        self._wake()

    def _track(self, recorder: Recorder) -> _Ending:
        _log.info("Run %r started in %s.", self.name, recorder.folder)
        self.opened = True
        self._wake()
        try:
            while not isinstance(item := self._inbox.get(), _Ending):
                if not isinstance(item, Frame):
                    recorder.note(item)
                    continue
                result = recorder.add(item)
                self._tracked = recorder.tracked
                self._wake()
                _log.info("Run %r frame %d: %d nuclei.", self.name, result.t, len(result.nuclei))
        except Exception as error:
            recorder.close("failed", explain(error))
            raise
        recorder.close(item.state, item.reason, item.skipped)
        return item
