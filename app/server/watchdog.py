"""Tells systemd that the server is ready, and that it is getting on."""

import math
import os
import socket
import time
from contextlib import suppress


class Watchdog:
    """Does nothing unless systemd started the process."""

    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")  # child processes must not speak
        self._limit_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 or math.inf
        self._fed = -math.inf

    def tell(self, state: str) -> None:
        """Send a state such as READY=1."""
        if not self._address:
            return
        address = f"\0{self._address[1:]}" if self._address[0] == "@" else self._address
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(state.encode(), socket.MSG_DONTWAIT, address)

    def feed(self, stalled_s: float) -> None:
        """Report life, unless some work has not moved for half the watchdog's time."""
        now = time.monotonic()
        if now - self._fed > self._limit_s / 10 and stalled_s < self._limit_s / 2:
            self._fed = now
            self.tell("WATCHDOG=1")
