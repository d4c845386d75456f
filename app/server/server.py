"""The socket loop: validates messages, hands them to their runs and reports progress."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

import zmq

from livelineage import tracker
from livelineage.acquisition import protocol
from livelineage.acquisition.stream import Frame, explain
from livelineage.acquisition.waker import Waker
from livelineage.config import Config
from livelineage.server.listener import Listener
from livelineage.server.session import Session
from livelineage.server.sessions import RunStatus, Sessions
from livelineage.server.subscribers import Parts, Subscribers

if TYPE_CHECKING:
    from livelineage.tracker import Device

_ROUND_MS = 250
_FAREWELL_S = 0.5
_REPORT_S = 1.0
_log = logging.getLogger(__name__)


class Server:
    """Listens from construction, and serves on a thread of its own within a `with` block.

    Leaving the block closes every open run with all the frames that it has received. A run whose
    sender is silent for `abandon_after_s` is closed likewise. Their senders can resume them.
    """

    def __init__(
        self,
        out: Path,
        endpoint: str,
        config: Config,
        device: "Device",
        abandon_after_s: float = 3600.0,
        keys: Path | None = None,
    ) -> None:
        self.out, self._abandon_after_s = out, abandon_after_s
        self.devices = tracker.with_twins(device)
        """A new run goes to the one with the fewest open runs."""
        self._listener, self._waker = Listener(endpoint, keys), Waker()
        self.endpoint = self._listener.endpoint
        self.rejected = 0
        """Messages that were answered with an error."""
        self._sessions = Sessions(out, config, self.devices, self._waker.wake)
        self._subscribers = Subscribers()
        self._stopping = False
        self._turned = time.monotonic()
        self._next_report = self._next_complaint = 0.0
        self._thread = threading.Thread(target=self._serve, name="livelineage-server")

    @property
    def alive(self) -> bool:
        """Whether it is serving."""
        return self._thread.is_alive()

    @property
    def stalled_s(self) -> float:
        """The longest that the socket's loop, or a run with work to do, has made no step."""
        return time.monotonic() - min([self._turned, *(s.busy_since for s in self._sessions)])

    def statuses(self) -> list[RunStatus]:
        """How each run stands. It is cheap, and any thread may call it."""
        return self._sessions.statuses()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stopping = True
        self._waker.wake()
        self._thread.join()

    def _serve(self) -> None:
        poller = zmq.Poller()
        poller.register(self._listener.socket, zmq.POLLIN)
        poller.register(self._waker.fileno(), zmq.POLLIN)
        try:
            self._sessions.reopen_orphans()
            while not self._stopping:
                ready = dict(poller.poll(_ROUND_MS))
                self._turned = time.monotonic()
                if self._listener.socket in ready:
                    self._receive()
                if self._waker.fileno() in ready or self._turned >= self._next_report:
                    self._waker.clear()
                    self._report()
        finally:
            for session in self._sessions:
                session.interrupt("the server was stopped")
            for session in self._sessions:
                session.join()
            self._report()
            if self._sessions.by_token:  # a sender drops what it has not read when the link closes
                time.sleep(_FAREWELL_S)
            self._listener.close()
            self._waker.close()

    def _receive(self) -> None:
        peer, parts = self._listener.receive()
        token = None
        try:
            request, frame = protocol.decode_request(parts)
            token = request.token
            self._handle(peer, request, frame)
        except Exception as error:  # no message may stop the server
            code = error.code if isinstance(error, protocol.ProtocolError) else "refused"
            reply = protocol.Error(token=token, code=code, message=explain(error))
            self._send(peer, [protocol.encode(reply)])
            if code in ("unknown_run", "paused"):  # these are how a restart goes
                return
            self.rejected += 1
            if time.monotonic() >= self._next_complaint:
                self._next_complaint = time.monotonic() + _REPORT_S
                _log.warning("Rejected a message: %r", explain(error))

    def _handle(self, peer: bytes, request: protocol.Request, frame: Frame | None) -> None:
        if isinstance(request, protocol.Subscribe):
            self._subscribers.add(peer, request)
            self._waker.wake()
            return
        if isinstance(request, protocol.Start):
            self._sessions.start(request)
        if (session := self._sessions.by_token.get(request.token)) is None:
            raise protocol.ProtocolError("unknown_run", "no open run has this token; send start")
        session.peer, session.heard = peer, time.monotonic()  # a reconnection changes the peer
        sent = 0
        match request:
            case protocol.FrameHeader():
                session.offer(request.index, frame, request.waited_s)
            case protocol.Lost():
                session.offer(request.index, None)
            case protocol.Ping():
                session.ping(request)
                sent = request.sent
            case protocol.End():
                session.end(request)
                sent = request.sent
        self._tell(session, session.reply(sent))

    def _publish(self) -> None:
        by_token = {each.token: each.updates for each in self._sessions if each.opened}
        by_name = {name: each.updates for name, each in self._sessions.by_name().items()}
        for peer, parts in self._subscribers.answers(by_name, by_token):
            self._send(peer, parts)

    def _report(self) -> None:
        if self._subscribers:
            self._publish()
        # Unchanged status is repeated, since pings may be stuck behind a large frame.
        now = time.monotonic()
        if repeat := now >= self._next_report:
            self._next_report = now + _REPORT_S
        for session in self._sessions:
            if repeat:
                session.updates.expire()
                if session.active and now - session.heard > self._abandon_after_s:
                    session.interrupt(f"the sender was silent for {self._abandon_after_s:g} s")
            if not session.told_end:
                closed, reply = not session.active, session.reply()
                if repeat or reply != session.reported:
                    self._tell(session, reply)
                session.told_end = closed

    def _tell(self, session: Session, reply: protocol.Reply | None) -> None:
        if reply is not None and session.peer:
            session.reported = reply
            self._send(session.peer, [protocol.encode(reply)])

    def _send(self, peer: bytes, parts: Parts) -> None:
        # A reply may be dropped, which is safe: a status holds the whole state, senders ping,
        # and subscribers ask again.
        with suppress(zmq.Again):
            self._listener.socket.send_multipart([peer, *parts], zmq.NOBLOCK, copy=False)
