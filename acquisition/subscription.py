"""Receives a run's results from the server as they are made."""

import math
import secrets
import time
from collections.abc import Iterator
from typing import Self

import zmq

from livelineage.acquisition import protocol
from livelineage.acquisition.connection import KeyPath, Redialler, SenderError, connect
from livelineage.acquisition.stream import explain
from livelineage.acquisition.update_messages import decode_update
from livelineage.acquisition.updates import Update

_MAX_TABLE_BYTES = 2**30
_ROUND_MS = 50


class Subscription:
    """The updates of one run, in order. A slow subscriber never delays the tracker.

    Parameters
    ----------
    endpoint
        Where the server listens. The server and the run may start later.
    name
        The run's name.
    token
        In place of the name, the `token` of one's own `Sender`, which no other run can have.
    key
        The client's file from `livelineage keys`, for a server on another computer.
    start
        The first update wanted.
    """

    def __init__(
        self,
        endpoint: str = protocol.DEFAULT_ENDPOINT,
        *,
        name: str | None = None,
        token: str | None = None,
        key: KeyPath = None,
        start: int = 0,
    ) -> None:
        if (name is None) == (token is None):
            raise SenderError("a subscription needs the run's name, or else its sender's token")
        try:
            self._request = protocol.Subscribe(
                token=token or secrets.token_hex(16), name=name, index=start
            )
        except ValueError as error:
            raise SenderError(explain(error)) from None
        self._socket = connect(endpoint, _MAX_TABLE_BYTES, key)
        self._redialler, self._ask_at = Redialler(self._socket), 0.0
        self.finished = False
        self.missed = 0
        """Updates that the server had dropped before they were asked for."""

    def get(self, timeout_s: float = math.inf) -> Update | None:
        """The next update; None if there is none in time, or the run has ended."""
        deadline = time.monotonic() + timeout_s
        while not self.finished:
            if time.monotonic() >= self._ask_at:
                with self._redialler.sending():
                    self._socket.send(protocol.encode(self._request), zmq.NOBLOCK)
                    self._ask_at = time.monotonic() + protocol.RENEW_S
            if self._socket.poll(_ROUND_MS) and (update := self._receive()):
                return update
            if time.monotonic() >= deadline:
                break
        return None

    def close(self) -> None:
        """Release the socket."""
        self._socket.close()

    def __iter__(self) -> Iterator[Update]:
        return iter(self.get, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive(self) -> Update | None:
        first, *parts = self._socket.recv_multipart()
        header = protocol.decode_reply(first)
        if isinstance(header, protocol.Error):
            raise SenderError(f"the server reports: {header.message}")
        if not isinstance(header, protocol.UpdateHeader) or header.index < self._request.index:
            return None  # the answer to a renewed request
        self.missed += header.index - self._request.index
        self.finished = header.finished
        self._request = self._request.model_copy(update={"index": header.index + 1})
        self._ask_at = 0.0
        return decode_update(header, parts)
