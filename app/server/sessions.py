"""Decides what a `start` means: a new run, an old one again, or a refusal."""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from livelineage.acquisition import protocol
from livelineage.acquisition.protocol import MAX_OPEN_RUNS, ProtocolError
from livelineage.acquisition.stream import StreamInfo
from livelineage.config import Config
from livelineage.recorder import Recorder
from livelineage.server.session import Session
from livelineage.server.vitals import Vitals
from livelineage.store import checkpoint, schema

if TYPE_CHECKING:
    from livelineage.tracker import Device

MAX_STARTS_PER_MINUTE = 1200
TAKEOVER_S = 2.0
"""How long a sender must be silent before another with the same key takes its place."""
_REMEMBERED_RUNS = 1024  # closed runs whose senders may still ask how they ended
_RETRY_S = 1.0, 60.0


@dataclass(frozen=True)
class RunStatus:
    """How a run stands at one moment. The counts are of frames."""

    name: str
    folder: Path
    open: bool
    """Whether more frames are expected, which includes a paused run."""
    paused: bool
    failed: bool
    received: int
    tracked: int
    waiting: int
    """Here and at the sender."""
    lost: int
    closed_s: float
    """Time since it ended or was paused; negative while it is being tracked."""
    vitals: Vitals


class Sessions:
    """The runs of one server. `statuses` and iterating are for any thread."""

    def __init__(
        self, out: Path, config: Config, devices: "Sequence[Device]", wake: Callable[[], None]
    ) -> None:
        self._out, self._config, self._devices, self._wake = out, config, devices, wake
        self.by_token: dict[str, Session] = {}
        self._starts: deque[float] = deque(maxlen=MAX_STARTS_PER_MINUTE)

    def __iter__(self) -> Iterator[Session]:
        return iter(self.by_token.copy().values())

    def by_name(self) -> dict[str, Session]:
        """The latest session of each run."""
        return {each.name: each for each in self if each.opened}

    def statuses(self) -> list[RunStatus]:
        """Of the runs that are open, and of those that have been lately."""
        now = time.monotonic()
        # A run that cannot even be opened again needs attention as much as any.
        latest = {each.name: each for each in self if each.opened or each.paused}
        return [
            RunStatus(
                name=name,
                folder=self._out / name,
                open=each.active or each.paused,
                paused=each.paused,
                failed=each.error is not None and each.error[0] == "failed",
                received=each.received - each.lost,
                tracked=each.tracked - each.lost,
                waiting=max(each.queued, each.received) - each.tracked,
                lost=each.lost + each.skipped,
                closed_s=now - each.closed_at,
                vitals=each.vitals,
            )
            for name, each in latest.items()
        ]

    def reopen_orphans(self) -> None:
        """Open the runs that a killed server left, so that they are missed if no sender returns."""
        for lock in sorted(self._out.glob(f"*/{schema.LOCK}")):
            found = checkpoint.peek(lock.parent)
            if found and found[0].served and found[1] == "running":
                # No sender can have this token, since it has a slash.
                name, progress = lock.parent.name, found[0]
                with suppress(ProtocolError):
                    self._open(f"/{name}", name, progress.key, progress.stream)

    def start(self, start: protocol.Start) -> None:
        """Give the token a session, or raise ProtocolError."""
        own, now = self.by_token.get(start.token), time.monotonic()
        if own and not (own.paused and now >= own.closed_at + own.retry_s):
            return
        key = hashlib.sha256((start.resume or start.token).encode()).hexdigest()
        other = next((each for each in self if each.active and each.name == start.name), None)
        if other is None:
            session = self._open(start.token, start.name, key, start.stream)
            if own and not own.advanced:  # the cause has not gone
                session.retry_s = min(2 * own.retry_s, _RETRY_S[1])
            return
        if (other.key, other.stream) != (key, start.stream):
            raise ProtocolError(
                "refused", f"run {start.name!r} already exists and is open; choose another name"
            )
        if other.ending or (other.peer and now - other.heard < TAKEOVER_S):
            raise ProtocolError("paused", f"run {start.name!r} still has another sender")
        self.by_token[start.token] = self.by_token.pop(other.token)
        other.adopt(start.token)

    def _open(self, token: str, name: str, key: str, stream: StreamInfo) -> Session:
        closed = [each for each in self if not each.active]
        if len(self.by_token) - len(closed) >= MAX_OPEN_RUNS:
            raise ProtocolError("refused", f"{MAX_OPEN_RUNS} runs are already open")
        now = time.monotonic()
        if len(self._starts) == self._starts.maxlen and now - self._starts[0] < 60:
            raise ProtocolError("paused", f"over {self._starts.maxlen} runs began within a minute")
        self._starts.append(now)
        for each in closed[:-_REMEMBERED_RUNS]:
            del self.by_token[each.token]
        device = min(self._devices, key=[each.device for each in self if each.active].count)
        open_run = partial(Recorder, self._out / name, stream, self._config, device, key=key)
        session = Session(name, key, stream, device, open_run, self._wake)
        session.adopt(token)
        session.retry_s = _RETRY_S[0]
        self.by_token.pop(token, None)  # so that the newest comes last
        self.by_token[token] = session
        return session
