"""A client's socket."""

from os import PathLike

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.keys import KeyFile, KeyFileError, is_local

KeyPath = str | PathLike[str] | None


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
