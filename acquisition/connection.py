"""A client's socket."""

import zmq

from livelineage.acquisition import protocol


class SenderError(RuntimeError):
    """The server could not be reached, or could not do what was asked."""


def connect(endpoint: str, max_part_bytes: int) -> zmq.Socket[bytes]:
    """Connect to a server, which need not be there yet."""
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    socket.immediate = 1  # with no server, requests must not pile up in the socket
    socket.maxmsgsize = max_part_bytes
    socket.heartbeat_ivl = 10_000  # reconnect if the link dies without a word
    socket.heartbeat_timeout = 600_000
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise SenderError(
            f"cannot connect to {endpoint!r} ({error.strerror}); "
            f"an endpoint looks like {protocol.DEFAULT_ENDPOINT}"
        ) from None
    return socket
