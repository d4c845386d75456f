"""Hands out a run's updates. Subscribers ask for one at a time, so none is dropped unseen."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from livelineage.acquisition import protocol
from livelineage.acquisition.update_messages import encode_update
from livelineage.acquisition.updates import Update

MAX_SUBSCRIBERS = 512
KEPT_UPDATES = 256
KEPT_BYTES = 32 * 2**20
KEPT_AFTER_END_S = 60.0
Parts = Sequence[bytes | memoryview]


class Backlog:
    """A run's latest updates, added by its thread and read by the socket's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: deque[Parts] = deque()
        self._first = self._bytes = 0
        self._closed, self._ended = math.inf, False

    def add(self, update: Update) -> None:
        """Keep an update, and forget the oldest ones if there is no room."""
        parts = encode_update(update)
        with self._lock:
            if not self._kept:  # a resumed run begins where its checkpoint is
                self._first = update.index
            self._kept.append(parts)
            self._bytes += sum(map(len, parts))
            while len(self._kept) > (KEPT_UPDATES if self._bytes <= KEPT_BYTES else 2):
                self._bytes -= sum(map(len, self._kept.popleft()))
                self._first += 1

    def close(self, *, ended: bool) -> None:
        """Note that no update will follow here. Unless the run has `ended`, subscribers wait."""
        self._closed, self._ended = time.monotonic(), ended

    def expire(self) -> None:
        """Free the memory some time after the run has ended."""
        if time.monotonic() - self._closed > KEPT_AFTER_END_S:
            self._kept.clear()

    def answer(self, index: int) -> Parts | None:
        """The first update kept from `index` on; None if it is still to come."""
        ended = self._ended  # read first, so that no last update is missed
        with self._lock:
            if (slot := max(index - self._first, 0)) < len(self._kept):
                return self._kept[slot]
        error = protocol.Error(code="unknown_run", message="the run has ended; read it from disk")
        return [protocol.encode(error)] if ended else None


class Subscribers:
    """The requests that wait for an update."""

    def __init__(self) -> None:
        self._waiting: dict[bytes, tuple[protocol.Subscribe, float]] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, peer: bytes, request: protocol.Subscribe) -> None:
        """Take a connection's request, in place of its earlier one."""
        if peer not in self._waiting and len(self._waiting) >= MAX_SUBSCRIBERS:
            raise protocol.ProtocolError("refused", f"{MAX_SUBSCRIBERS} subscribers already wait")
        self._waiting[peer] = request, time.monotonic() + 10 * protocol.RENEW_S

    def answers(
        self, by_name: Mapping[str, Backlog], by_token: Mapping[str, Backlog]
    ) -> Iterator[tuple[bytes, Parts]]:
        """Yield the answers that can be given now, and forget requests that were not renewed."""
        for peer, (request, deadline) in list(self._waiting.items()):
            run = by_name.get(request.name) if request.name else by_token.get(request.token)
            if parts := run and run.answer(request.index):
                yield peer, parts
            if parts or time.monotonic() > deadline:
                del self._waiting[peer]
