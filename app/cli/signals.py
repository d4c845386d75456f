"""Turns Ctrl-C and SIGTERM into a request to stop between frames."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

INTERRUPTED = 130
"""The exit status after such a request."""


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether to stop. A second signal ends the process at once."""
    requested = False
    numbers = (signal.SIGINT, signal.SIGTERM)

    def request(_number: int, _frame: FrameType | None) -> None:
        nonlocal requested
        requested = True
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield lambda: requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
