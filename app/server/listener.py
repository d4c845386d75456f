"""The server's socket, which lets in only those who may send frames and hear triggers."""

import logging
import time
from pathlib import Path

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.keys import SERVER_FILE, KeyFile, KeyFileError, is_known, is_local
from livelineage.acquisition.stream import MAX_FRAME_BYTES
from livelineage.errors import RunError
from livelineage.server.session import CREDIT

_COMPLAINT_S = 60.0
_log = logging.getLogger(__name__)


class Listener:
    """Bound from construction. `keys` is a folder from `livelineage keys`."""

    def __init__(self, endpoint: str, keys: Path | None) -> None:
        own = _server_key(endpoint, keys)
        self._keys, self._next_complaint = keys, 0.0
        self._context = zmq.Context()
        self._authenticator = None
        self.socket = socket = self._context.socket(zmq.ROUTER)
        socket.maxmsgsize = MAX_FRAME_BYTES
        socket.rcvhwm = CREDIT + 1  # bounds what a sender that ignores credit can queue
        socket.sndhwm = 64  # and what a subscriber that never reads can
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 60  # frees a dead link's half frame
        if own:
            from zmq.auth.thread import ThreadAuthenticator  # it imports asyncio

            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.start()
            self._authenticator.configure_curve_callback(credentials_provider=self)
            socket.curve_server, socket.curve_secretkey = True, own.secret.encode()
        try:
            socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            self.close()
            raise RunError(
                f"cannot listen on {endpoint!r}: {zmq.strerror(error.errno or 0)}; "
                f"pass another --listen, in the form {protocol.DEFAULT_ENDPOINT}"
            ) from None
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def callback(self, _domain: str, public: bytes) -> bool:
        """Whether a client may connect. The authenticator calls this."""
        known = self._keys is not None and is_known(self._keys, public)
        if not known and time.monotonic() >= self._next_complaint:
            self._next_complaint = time.monotonic() + _COMPLAINT_S
            _log.warning("Turned away a client with the unknown key %r.", public.decode())
        return known

    def receive(self) -> tuple[bytes, list[memoryview]]:
        """The next message and its peer. Of too many parts, only the first few are kept."""
        peer = part = self.socket.recv(copy=False)
        parts: list[memoryview] = []
        while part.more:
            part = self.socket.recv(copy=False)
            if len(parts) <= protocol.MAX_PARTS:
                parts.append(part.buffer)
        return peer.bytes, parts

    def close(self) -> None:
        """Stop listening, and then checking keys."""
        self.socket.close(linger=1000)
        if self._authenticator:
            self._authenticator.stop()
        self._context.term()


def _server_key(endpoint: str, keys: Path | None) -> KeyFile | None:
    if keys is None:
        if "://" in endpoint and not is_local(endpoint):
            raise RunError(
                f"{endpoint} is not a loopback address like {protocol.DEFAULT_ENDPOINT}, so it "
                "needs keys: run `livelineage keys DIR` and pass --keys DIR"
            )
        return None
    try:
        return KeyFile.read(keys / SERVER_FILE)
    except KeyFileError as error:
        raise RunError(str(error)) from None
