"""Waits for a movie that is still being written."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from livelineage.acquisition.readers.errors import InputError, NotYetError
from livelineage.acquisition.readers.source import GrowingSource, Source

_LOOKING_SHARE = 0.2  # of the time, so that listing a huge folder leaves the tracker its core


@dataclass
class Watch:
    """How long to wait for new time points, and when a file counts as written."""

    stop_requested: Callable[[], bool] = lambda: False
    idle_s: float | None = None
    """The movie has ended once no file has changed for this long; None waits until stopped."""
    settle_s: float = 2.0
    """A time point that is whole by every sign is read once it is unchanged for this long."""
    doubt_s: float = 30.0
    """Likewise if it may have unwritten parts, or if an earlier one may still come."""
    poll_s: float = 0.5
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    _changed_at: float = field(default=0.0, init=False)
    _ended: bool = field(default=False, init=False)

    def open(self, attempt: Callable[[bool], Source]) -> Source:
        """Call `attempt(ended)` until the first time point is whole."""
        progress, self._changed_at = None, self.clock()
        for _ in self._polls():
            try:
                source = attempt(False)
            except NotYetError as error:
                if error.progress != progress:
                    progress, self._changed_at = error.progress, self.clock()
            else:
                self._changed_at = self.clock()
                return source
        if self.stop_requested():
            raise InputError("stopped before the first time point was whole")
        self._ended = True
        return attempt(True)

    def extend(self, source: GrowingSource) -> bool:
        """Wait until the source has more time points, or return False if it has ended."""
        count = source.count
        for _ in self._polls():
            if source.grow():
                self._changed_at = self.clock()
            if source.count > count:
                return True
        if not self._ended and not self.stop_requested():
            self._ended = True
            source.grow(ended=True)
        return source.count > count

    def _polls(self) -> Iterator[None]:
        while not self._ended and not self.stop_requested():
            began = self.clock()
            yield
            # Never less than `settle_s`, within which a file that is being written may rest.
            if self.idle_s and self.clock() - self._changed_at > max(self.idle_s, self.settle_s):
                return
            until = began + max(self.poll_s, (self.clock() - began) / _LOOKING_SHARE)
            while (left := until - self.clock()) > 0 and not self.stop_requested():
                self.sleep(min(left, self.poll_s))
