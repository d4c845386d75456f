"""One movie's frames, read and segmented by workers while this process links them in order."""

import logging
from concurrent import futures
from copy import copy
from functools import lru_cache
from uuid import uuid4

import numpy as np
from distributed import Client, Future
from numpy.typing import ArrayLike

from livelineage.acquisition.readers import Movie
from livelineage.acquisition.stream import Frame, checksum, explain
from livelineage.cluster.connection import Archive
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.lookahead import Recipe
from livelineage.tracker.segmentation.view import View

PATIENCE_S = 30.0
"""After waiting this long for a frame, do not wait again until one comes in time."""
_MOST_AHEAD = 32
_log = logging.getLogger(__name__)


class Workers:
    """A tracker's `Lookahead`. What the workers fail to give, the tracker works out itself."""

    def __init__(self, client: Client, archive: Archive, frames: int) -> None:
        self._client, self._movie, self._frames = client, (archive, uuid4().hex), frames
        self._recipe: Recipe | None = None
        self._sent: Future | None = None
        self._since = 0  # the first frame of this recipe
        self._tasks: dict[int, Future] = {}
        self._fetcher = futures.ThreadPoolExecutor(1, thread_name_prefix="fetch")
        self._fetching: futures.Future[tuple[int, View]] | None = None
        self._failing = False
        self.taken = 0
        """Frames that workers have segmented."""

    def start(self, t: int, image: ArrayLike | None, recipe: Recipe) -> None:
        """Reach further ahead the longer a recipe lasts, since a new one wastes what is begun."""
        client, self._fetching = self._client, None
        try:
            if recipe != self._recipe:
                self._tasks.clear()  # Dask drops a task that nobody holds
                self._recipe, self._since = recipe, t
                self._sent = client.submit(copy, recipe, pure=False)
            threads = sum(client.nthreads().values())
            if not threads:
                raise ConnectionError("the cluster has no workers")
            depth = min(1 + 2 * (t - self._since), threads + 1, _MOST_AHEAD)
            self._tasks = {
                u: self._tasks.get(u)
                or client.submit(_segment, *self._movie, u, self._sent, pure=False, priority=-u)
                for u in range(t, min(t + depth, self._frames))
            }
            if t in self._tasks:
                self._fetching = self._fetcher.submit(self._tasks[t].result, PATIENCE_S)
        except Exception as error:
            self._fail(error)

    def take(self, t: int, image: ArrayLike, recipe: Recipe) -> View | None:
        """Wait for a worker's outcome."""
        fetching, self._fetching = self._fetching, None
        if fetching is None or recipe != self._recipe or (self._failing and not fetching.done()):
            return None
        try:
            seen, view = fetching.result()
            if seen != checksum(Frame(np.asarray(image))):
                raise ValueError(f"a worker read other pixels for frame {t}")
        except Exception as error:
            self._fail(error)
            return None
        self._failing, self.taken = False, self.taken + 1
        return view

    def _fail(self, error: Exception) -> None:
        if not self._failing:
            _log.warning("Segmenting on this machine for now: %s", explain(error))
        self._failing = True


@lru_cache(maxsize=1)
def _opened(archive: Archive, _command: str) -> Movie:
    """A worker opens the movie once for each command, since its files may change in between."""
    return archive.open()


def _segment(archive: Archive, command: str, t: int, recipe: Recipe) -> tuple[int, View]:
    image = _opened(archive, command)[t].image
    return checksum(Frame(image)), recipe(Cpu(), image, t)
