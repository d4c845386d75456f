"""The full images of a run, where they can be reached."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from livelineage.acquisition.stream import explain
from livelineage.images import open_images
from livelineage.previews import Album, Volume
from livelineage.previews.volume import fingerprint
from livelineage.store import RunInfo

if TYPE_CHECKING:
    from livelineage.acquisition.readers import Movie

_KEPT_BYTES, _KEPT_FRAMES = 2**29, 8
_RETRY_S = 5.0


@dataclass(frozen=True)
class ImageSource:
    """The images that the user named."""

    inputs: Sequence[str]
    axes: str | None = None
    channel: int | None = None
    position: int | None = None

    def open(self, info: RunInfo) -> "Movie":
        """Open them, or raise InputError."""
        from livelineage.acquisition.readers import open_movie

        size = (1.0, 1.0, 1.0)  # the run has the scale
        return open_movie(
            self.inputs, size, info.interval_s, self.axes, self.channel, self.position
        )


class SavedImages:
    """Any thread may use it. A frame is given only if it is the one that was tracked."""

    def __init__(self, album: Album, named: ImageSource | None) -> None:
        self._album, self._named = album, named
        self._lock = threading.Lock()
        self._movie: Movie | None = None
        self._opened = -_RETRY_S
        self._kept: dict[int, Volume] = {}
        self.problem = ""
        """Why the last frame could not be given."""

    def volume(self, info: RunInfo, position: int, t: int) -> Volume | None:
        """Frame `t` of the run."""
        with self._lock:
            try:
                self._kept[t] = volume = self._kept.pop(t, None) or self._read(info, position, t)
            except Exception as error:  # readers of many formats; the previews remain
                self.problem = explain(error)
                return None
            room = min(max(_KEPT_BYTES // volume.data.nbytes, 1), _KEPT_FRAMES)
            self._kept = dict(list(self._kept.items())[-room:])
            return volume

    def _read(self, info: RunInfo, position: int, t: int) -> Volume:
        if self._movie is None or t >= len(self._movie):  # a live run's images grow
            self._open(info, position)
        if self._movie is None:
            raise LookupError(self.problem)
        frame, mark = self._movie[t], self._album.facts(t, "z").get("fingerprint")
        channels = {"": frame.image, **frame.channels}
        if mark is not None:
            images = [each for each in channels.values() if fingerprint(each) == mark]
        elif self._named or set(frame.channels) == set(info.channels):
            images = [frame.image]
        else:
            images = [each for name, each in frame.channels.items() if name not in info.channels]
        if not images or Volume.of(images[0]).data.shape != (1, *(info.shape or ()))[-3:]:
            raise LookupError(f"frame {t} of the images is not the one that was tracked")
        return Volume.of(images[0])

    def _open(self, info: RunInfo, position: int) -> None:
        if time.monotonic() < self._opened + (_RETRY_S if self._movie is None else 0.5):
            return
        self._opened = time.monotonic()
        movie = self._named.open(info) if self._named else open_images(info, position)
        stale, self._movie = self._movie, movie
        if stale is not None:
            stale.close()
