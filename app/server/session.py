"""One sender's run, tracked on a thread of its own so that it can neither block nor harm others."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from livelineage.acquisition import protocol
from livelineage.acquisition.notes import Note
from livelineage.acquisition.stream import Frame, StreamInfo, explain
from livelineage.acquisition.updates import Update
from livelineage.errors import FinishedError, PausedError, RunError
from livelineage.recorder import Recorder
from livelineage.server.subscribers import Backlog
from livelineage.server.vitals import Vitals
from livelineage.store import State

if TYPE_CHECKING:
    from livelineage.tracker import Device

CREDIT = 3
"""Frames that a run may have in memory: one being tracked, one waiting, one on the wire."""
_MAX_UNSTORED_NOTES = 1024
_SETTLE_S = 0.05  # a checkpoint waits this long, so that it never delays a frame's triggers
_LOG_S = 10.0
OpenRun = Callable[[Callable[[Update], None]], Recorder]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Arrival:
    frame: Frame | None
    """None if it is lost."""
    since: float
    """When the sender was given it."""


@dataclass(frozen=True)
class _Noted:
    note: Note
    token: str
    index: int


@dataclass(frozen=True)
class _Ending:
    state: State
    reason: str | None = None
    expected: bool = True
    """Whether the sender asked for it."""


class Session:
    """The server's side of one run. Its methods are for the socket's thread and never block."""

    def __init__(
        self,
        name: str,
        key: str,
        stream: StreamInfo,
        device: "Device",
        open_run: OpenRun,
        wake: Callable[[], None],
    ) -> None:
        self.name, self.key, self.stream, self.device = name, key, stream, device
        self.token, self.peer = "", b""
        self.heard = time.monotonic()
        self.reported: protocol.Reply | None = None
        self.updates, self.vitals = Backlog(), Vitals(stream.interval_s)
        self.opened = self.ending = self.told_end = False
        self.received = self.tracked = self.queued = self.skipped = self.lost = 0
        self.busy_since = self.closed_at = math.inf
        self.retry_s = 0.0
        """If the run is paused, how long after `closed_at` it may be opened again."""
        self.advanced = False
        """Whether it got to a new checkpoint."""
        self.error: tuple[protocol.ErrorCode, str] | None = None
        self._released = self._accepted = 0
        self._stored: dict[str, int] = {}  # notes, by token
        self._next_log = 0.0
        self._wake, self._changed = wake, threading.Condition()
        self._inbox: deque[_Arrival | _Noted | _Ending] = deque()
        self._thread = threading.Thread(target=self._run, args=[open_run], name=name)
        self._thread.start()

    @property
    def active(self) -> bool:
        """Whether the run is still open."""
        return self.closed_at == math.inf

    @property
    def paused(self) -> bool:
        """Whether it was closed for a cause that may pass."""
        return not self.active and self.error is not None and self.error[0] == "paused"

    def adopt(self, token: str) -> None:
        """Answer to this sender from now on."""
        self.token, self._accepted, self._stored = token, 0, {}

    def reply(self, sent: int = 0) -> protocol.Reply | None:
        """The state of the run, for a sender that claims `sent` frames; None until it is open."""
        active = self.active  # read first: the rest is settled before this falls
        if not active and self.error:
            return protocol.Error(token=self.token, code=self.error[0], message=self.error[1])
        if active and not self.opened:
            return None
        tracked = self.tracked
        return protocol.Status(
            token=self.token,
            received=self.received,
            tracked=tracked,
            released=min(self._released, tracked) if active else tracked,
            credit=tracked + CREDIT,
            noted=self._stored.get(self.token, 0),
            resend=active and sent > self.received,
            finished=not active,
        )

    def offer(self, index: int, frame: Frame | None, waited_s: float = 0.0) -> None:
        """Take a frame if it is the next one and within credit. The sender repeats any other."""
        with self._changed:
            if self._taking and index == self.received < self.tracked + CREDIT:
                self.received += 1
                self.vitals.arrived()
                self._put(_Arrival(frame, time.monotonic() - waited_s))

    def ping(self, ping: protocol.Ping) -> None:
        """Take the sender's counts, and the notes that come next. It repeats any other."""
        self.queued, self.skipped = ping.queued, ping.skipped
        self._accepted = max(self._accepted, ping.first_note)  # an earlier server stored those
        for index, note in enumerate(ping.notes, ping.first_note):
            if self._taking and index == self._accepted and len(self._inbox) < _MAX_UNSTORED_NOTES:
                self._accepted += 1
                self._put(_Noted(note, self.token, index))

    def end(self, end: protocol.End) -> None:
        """Close the run, unless frames are still missing."""
        if self._taking and end.sent <= self.received:
            self.skipped = end.skipped
            state: State = "finished" if end.interrupted is None else "interrupted"
            self._close(_Ending(state, end.interrupted))

    def interrupt(self, reason: str) -> None:
        """Close the run after the frames that have arrived. Its sender may open it again."""
        self._close(_Ending("interrupted", reason, expected=False))

    def join(self) -> None:
        """Wait until the run is closed."""
        self._thread.join()

    @property
    def _taking(self) -> bool:
        return self.active and not self.ending

    def _close(self, ending: _Ending) -> None:
        if not self.ending:
            self.ending = True
            self._put(ending)

    def _put(self, item: _Arrival | _Noted | _Ending) -> None:
        with self._changed:
            self._inbox.append(item)
            self._changed.notify()

    def _run(self, open_run: OpenRun) -> None:
        try:
            self.busy_since = time.monotonic()
            ending = self._track(open_run(self._publish))
            if not ending.expected:
                raise PausedError(f"{ending.reason}")
            _log.info("Run %r %s after %d frames.", self.name, ending.state, self.tracked)
            if missing := self.skipped + self.lost:
                _log.warning("The sender of run %r skipped %d frames.", self.name, missing)
        except FinishedError as error:  # its sender never heard so
            self.received = self.tracked = error.frames
        except Exception as error:
            code: protocol.ErrorCode = "failed" if self.opened else "refused"
            code = "paused" if isinstance(error, PausedError) else code
            kept = " Earlier frames are kept." if self.tracked else ""
            message = f"run {self.name!r} {code}: {explain(error)[:2000].rstrip('.')}.{kept}"
            _log.error("%s", message, exc_info=not isinstance(error, RunError))
            self.error = code, message
        self.busy_since, self.closed_at = math.inf, time.monotonic()
        self.updates.close(ended=not self.paused)
        self._inbox = deque()  # let go of frames that will never be tracked
        self._wake()

    def _track(self, recorder: Recorder) -> _Ending:
        try:
            with self._changed:
                if recorder.passed:  # frames that came while the run was opened are old ones
                    self._inbox = deque(i for i in self._inbox if not isinstance(i, _Arrival))
                    self.received = self._released = recorder.passed
                self._report(recorder)
            if recorder.resumed:
                recorder.reopen()
            did = f"resumed at frame {recorder.tracked}" if recorder.resumed else "started"
            _log.info("Run %r %s in %s.", self.name, did, recorder.folder)
            self.opened = True
            self._wake()
            while not isinstance(item := self._next(recorder), _Ending):
                if isinstance(item, _Noted):
                    recorder.note(item.note)
                    self.vitals.noted(item.note)
                    self._stored[item.token] = item.index + 1
                elif item.frame is None:
                    recorder.lose()
                else:
                    self._add(recorder, item.frame, item.since)
                self._report(recorder)
        except Exception as error:
            with suppress(PausedError):  # the first error is the cause
                ended = not isinstance(error, PausedError)
                recorder.close("failed", explain(error), self.skipped, announce=ended)
            raise
        recorder.close(item.state, item.reason, self.skipped, announce=item.expected)
        return item

    def _next(self, recorder: Recorder) -> _Arrival | _Noted | _Ending:
        while True:
            self.busy_since = math.inf
            with self._changed:
                unsaved = recorder.saved < recorder.passed
                self._changed.wait_for(lambda: self._inbox, _SETTLE_S if unsaved else None)
            self.busy_since = time.monotonic()
            recorder.save_if_due()
            if recorder.saved > self._released:
                self._released, self.advanced = recorder.saved, True
                self._wake()
            with self._changed:
                if self._inbox:
                    return self._inbox.popleft()

    def _add(self, recorder: Recorder, frame: Frame, since: float) -> None:
        with self._changed:
            waiting = (each.frame for each in self._inbox if isinstance(each, _Arrival))
            upcoming = next(filter(None, waiting), None)
        result, now = recorder.add(frame, upcoming), time.monotonic()
        self.vitals.tracked(result.estimates, now - since)
        if now >= self._next_log:
            self._next_log = now + _LOG_S
            counts = result.t, len(result.nuclei), max(self.queued - recorder.passed, 0)
            _log.info("Run %r frame %d: %d nuclei, %d frame(s) waiting.", self.name, *counts)

    def _publish(self, update: Update) -> None:
        self.updates.add(update)
        if update.provisional is None:  # any other goes out with the frame's report, right after
            self._wake()
        self.vitals.see(update)

    def _report(self, recorder: Recorder) -> None:
        self.tracked, self.lost = recorder.passed, recorder.progress.lost
        self.vitals.stage_seconds = dict(recorder.seconds)
        self._wake()
