"""Turns Ctrl-C and SIGTERM into a request to stop between frames."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

INTERRUPTED = 130
"""The exit status after such a request."""


@dataclass
class StopRequest:
    """Calling it says whether to stop."""

    signal: int | None = None

    def __call__(self) -> bool:
        """Whether a signal has come."""
        return self.signal is not None


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Yield a function that says whether to stop. A second signal ends the process at once."""
    requested = StopRequest()
    numbers = (signal.SIGINT, signal.SIGTERM)

    def request(received: int, _frame: FrameType | None) -> None:
        requested.signal = received
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
