"""The full images of a run, where they can be reached."""

import threading
import time

from livelineage.acquisition.stream import explain
from livelineage.images import ImageSource, RunImages
from livelineage.previews import Volume
from livelineage.store import Run

_KEPT_BYTES, _KEPT_FRAMES = 2**29, 8
_RETRY_S = 5.0


class SavedImages:
    """Any thread may use it."""

    def __init__(self, run: Run, named: ImageSource | None) -> None:
        self._run, self._named = run, named
        self._lock = threading.Lock()
        self._images: RunImages | None = None
        self._opened = -_RETRY_S
        self._kept: dict[int, Volume] = {}
        self.problem = ""
        """Why the last frame could not be given."""

    def volume(self, t: int) -> Volume | None:
        """Frame `t` of the run."""
        with self._lock:
            try:
                self._kept[t] = volume = self._kept.pop(t, None) or self._read(t)
            except Exception as error:  # readers of many formats; the previews remain
                self.problem = explain(error)
                return None
            room = min(max(_KEPT_BYTES // volume.data.nbytes, 1), _KEPT_FRAMES)
            self._kept = dict(list(self._kept.items())[-room:])
            return volume

    def _read(self, t: int) -> Volume:
        if self._images is None or t >= len(self._images.movie):  # a live run's images grow
            self._open()
        if self._images is None:
            raise LookupError(self.problem)
        return Volume.of(self._images[t].image)

    def _open(self) -> None:
        if time.monotonic() < self._opened + (_RETRY_S if self._images is None else 0.5):
            return
        self._opened = time.monotonic()
        stale, self._images = self._images, RunImages(self._run, self._named)
        if stale is not None:
            stale.movie.close()
