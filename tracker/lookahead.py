"""Segmenting the next frame on another thread while this one is linked."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from livelineage.tracker.segmentation.resampling import Frame
from livelineage.tracker.segmentation.view import View


class Lookahead:
    """Work done early for one image. It only saves time: results never depend on it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="lookahead")
        self._pending: tuple[object, Future[tuple[Frame, View]]] | None = None

    def start(self, image: object, work: Callable[[], tuple[Frame, View]]) -> None:
        """Begin the work for an image."""
        self._pending = image, self._thread.submit(work)

    def take(self, image: object) -> tuple[Frame, View] | None:
        """The outcome, if it is for this very image."""
        pending, self._pending = self._pending, None
        return pending[1].result() if pending and pending[0] is image else None
