"""The time of an acquisition."""

import threading
import time

_GLANCE_S = 0.1  # waits are short, so that a request to stop is seen


class Clock:
    """Seconds since the clock was made."""

    def __init__(self) -> None:
        self._zero = time.perf_counter()

    def now(self) -> float:
        """The time."""
        return time.perf_counter() - self._zero

    def set(self, now: float) -> None:
        """Go on from a time."""
        self._zero = time.perf_counter() - now

    def wait(self, until: float, news: threading.Event, *, tracking: bool) -> None:
        """Wait a little towards a time. `tracking` says that results are on their way."""
        news.wait(min(until - self.now(), _GLANCE_S))


class SkippingClock(Clock):
    """For simulations. Imaging and tracking take their real time, and idle time takes none."""

    def wait(self, until: float, news: threading.Event, *, tracking: bool) -> None:
        """Jump to the time, unless something could still happen before it."""
        if tracking or news.is_set():
            news.wait(min(until - self.now(), _GLANCE_S / 20))
        else:
            self._zero -= max(until - self.now(), 0)
