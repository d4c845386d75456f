"""Lets any thread wake the one that owns a ZeroMQ socket and waits in its poller."""

import socket
from contextlib import suppress


class Waker:
    """A socket pair, which unlike a pipe can be polled on Windows too."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        """The descriptor to poll."""
        return self._reader.fileno()

    def wake(self) -> None:
        """Make the descriptor readable. Never blocks."""
        with suppress(OSError):  # full, so a wake-up is pending; or closed, so nobody waits
            self._writer.send(b"\0")

    def clear(self) -> None:
        """Consume the pending wake-ups."""
        with suppress(BlockingIOError):
            self._reader.recv(4096)

    def close(self) -> None:
        """Release both sockets."""
        self._reader.close()
        self._writer.close()
