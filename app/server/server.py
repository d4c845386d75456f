"""The socket loop: validates messages, hands them to their runs and reports progress."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.protocol import MAX_OPEN_RUNS
from livelineage.acquisition.stream import MAX_FRAME_BYTES, Frame, explain
from livelineage.acquisition.waker import Waker
from livelineage.config import Config
from livelineage.errors import RunError
from livelineage.recorder import Recorder
from livelineage.server.session import CREDIT, Session
from livelineage.server.subscribers import Parts, Subscribers

if TYPE_CHECKING:
    from livelineage.tracker import Device

_REMEMBERED_RUNS = 1024  # closed runs whose senders may still ask how they ended
_ROUND_MS = 250
_FAREWELL_S = 0.5
_REPORT_S = 1.0
_log = logging.getLogger(__name__)


class Server:
    """Listens from construction, and serves on a thread of its own within a `with` block.

    Leaving the block closes every open run with all the frames that it has received. A run whose
    sender is silent for `abandon_after_s` is closed likewise.
    """

    def __init__(
        self,
        out: Path,
        endpoint: str,
        config: Config,
        device: "Device",
        abandon_after_s: float = 3600.0,
    ) -> None:
        self._out, self._config, self._device = out, config, device
        self._abandon_after_s = abandon_after_s
        self._sessions: dict[str, Session] = {}
        self._subscribers = Subscribers()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.maxmsgsize = MAX_FRAME_BYTES
        self._socket.rcvhwm = CREDIT + 1  # bounds what a sender that ignores credit can queue
        self._socket.sndhwm = 64  # and what a subscriber that never reads can
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            raise RunError(
                f"cannot listen on {endpoint!r}: {zmq.strerror(error.errno or 0)}; "
                f"pass another --listen, in the form {protocol.DEFAULT_ENDPOINT}"
            ) from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._waker = Waker()
        self._stopping = False
        self._next_report = self._next_complaint = 0.0
        self._thread = threading.Thread(target=self._serve, name="livelineage-server")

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
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._waker.fileno(), zmq.POLLIN)
        try:
            while not self._stopping:
                if self._socket in dict(poller.poll(_ROUND_MS)):
                    self._receive()
                self._waker.clear()
                self._report()
        finally:
            for session in self._sessions.values():
                session.interrupt("the server was stopped")
            for session in self._sessions.values():
                session.join()
            self._report()
            if self._sessions:  # a sender drops what it has not read when the link closes
                time.sleep(_FAREWELL_S)
            self._context.destroy(linger=1000)
            self._waker.close()

    def _receive(self) -> None:
        peer, *parts = self._socket.recv_multipart(copy=False)
        token = None
        try:
            request, frame = protocol.decode_request([part.buffer for part in parts])
            token = request.token
            self._handle(peer.bytes, request, frame)
        except Exception as error:  # no message may stop the server
            code = error.code if isinstance(error, protocol.ProtocolError) else "refused"
            reply = protocol.Error(token=token, code=code, message=explain(error))
            self._send(peer.bytes, [protocol.encode(reply)])
            if time.monotonic() >= self._next_complaint:
                self._next_complaint = time.monotonic() + _REPORT_S
                _log.warning("Rejected a message: %r", explain(error))

    def _handle(self, peer: bytes, request: protocol.Request, frame: Frame | None) -> None:
        if isinstance(request, protocol.Subscribe):
            self._subscribers.add(peer, request)
            return
        if isinstance(request, protocol.Start) and request.token not in self._sessions:
            self._open(request)
        if (session := self._sessions.get(request.token)) is None:
            raise protocol.ProtocolError(
                "unknown_run", "no run has this token: it never started, or the server restarted"
            )
        session.peer, session.heard = peer, time.monotonic()  # a reconnection changes the peer
        if isinstance(request, protocol.FrameHeader) and frame is not None:
            session.offer(request.index, frame)
        elif isinstance(request, protocol.Ping):
            session.note(request)
        elif isinstance(request, protocol.End):
            session.end(request)
        sent = request.sent if isinstance(request, protocol.Ping | protocol.End) else 0
        self._tell(session, session.reply(sent))

    def _open(self, start: protocol.Start) -> None:
        closed = [token for token, session in self._sessions.items() if not session.active]
        if len(self._sessions) - len(closed) >= MAX_OPEN_RUNS:
            raise protocol.ProtocolError("refused", f"{MAX_OPEN_RUNS} runs are already open")
        for token in closed[:-_REMEMBERED_RUNS]:
            del self._sessions[token]
        open_run = partial(
            Recorder, self._out / start.name, start.stream, self._config, self._device
        )
        self._sessions[start.token] = Session(start, open_run, self._waker.wake)

    def _publish(self) -> None:
        opened = {token: each for token, each in self._sessions.items() if each.opened}
        by_token = {token: each.updates for token, each in opened.items()}
        by_name = {each.name: each.updates for each in opened.values()}
        for peer, parts in self._subscribers.answers(by_name, by_token):
            self._send(peer, parts)

    def _report(self) -> None:
        self._publish()
        # Unchanged status is repeated, since pings may be stuck behind a large frame.
        now = time.monotonic()
        if repeat := now >= self._next_report:
            self._next_report = now + _REPORT_S
        for session in self._sessions.values():
            session.updates.expire()
            reply = session.reply()
            if reply is not session.reported and (repeat or reply != session.reported):
                self._tell(session, reply)
            if session.active and now - session.heard > self._abandon_after_s:
                session.interrupt(f"the sender was silent for {self._abandon_after_s:g} s")

    def _tell(self, session: Session, reply: protocol.Reply | None) -> None:
        if reply is not None:
            session.reported = reply
            self._send(session.peer, [protocol.encode(reply)])

    def _send(self, peer: bytes, parts: Parts) -> None:
        # A reply may be dropped, which is safe: a status holds the whole state, senders ping,
        # and subscribers ask again.
        with suppress(zmq.Again):
            self._socket.send_multipart([peer, *parts], zmq.NOBLOCK, copy=False)
