"""A client's socket."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.keys import KeyFile, KeyFileError, is_local

KeyPath = str | PathLike[str] | None
_REDIAL_S = 5.0  # longer than an attempt to connect may take


class SenderError(RuntimeError):
    """The server could not be reached, or could not do what was asked."""


def connect(endpoint: str, max_part_bytes: int, key: KeyPath = None) -> zmq.Socket[bytes]:
    """Connect to a server, which need not be there yet."""
    pair = _read_key(endpoint, key)
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    socket.immediate = 1  # with no server, requests must not pile up in the socket
    socket.maxmsgsize = max_part_bytes
    # If the link dies without a word, connect anew: TCP alone would pause for minutes.
    socket.tcp_maxrt, socket.connect_timeout = 10_000, 3_000
    if pair and pair.server:
        socket.curve_publickey, socket.curve_secretkey = pair.public.encode(), pair.secret.encode()
        socket.curve_serverkey = pair.server.encode()
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise SenderError(
            f"cannot connect to {endpoint!r} ({error.strerror}); "
            f"an endpoint looks like {protocol.DEFAULT_ENDPOINT}"
        ) from None
    return socket


class Redialler:
    """ZeroMQ never calls again where it was turned away, though the keys may be put right."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket, self._since = socket, time.monotonic()
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """End the block if it cannot send without waiting, and connect anew if that lasts."""
        try:
            yield
        except zmq.Again:
            if time.monotonic() < self._since + _REDIAL_S:
                return
            with suppress(zmq.ZMQError):
                self._socket.disconnect(self.endpoint)
            self._socket.connect(self.endpoint)
        self._since = time.monotonic()


def _read_key(endpoint: str, key: KeyPath) -> KeyFile | None:
    if key is None:
        if "://" in endpoint and not is_local(endpoint):  # an impostor could move the stage
            raise SenderError(
                f"{endpoint} is not a loopback address like {protocol.DEFAULT_ENDPOINT}, so it "
                "needs a key; make one on the server with `livelineage keys`"
            )
        return None
    try:
        pair = KeyFile.read(key)
    except KeyFileError as error:
        raise SenderError(str(error)) from None
    if pair.server is None:
        raise SenderError(f"{key} is the server's own key; use the file made for this client")
    return pair
