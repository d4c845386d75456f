"""The full images of a run, where they can be reached."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from livelineage.acquisition.stream import ReadAs, explain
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
    """What the user says about the images, in place of what the run says."""

    inputs: Sequence[str] = ()
    axes: str | None = None
    channel: int | None = None
    position: int | None = None

    def open(self, info: RunInfo, position: int) -> "Movie":
        """Open them, or raise InputError."""
        stated = {"axes": self.axes, "channel": self.channel}
        if stated := {key: value for key, value in stated.items() if value is not None}:
            read_as = (info.read_as or ReadAs()).model_copy(update=stated)
            info = info.model_copy(update={"read_as": read_as})
        return open_images(info, position if self.position is None else self.position, self.inputs)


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
        channels = frame.image, *frame.channels.values()
        if mark is not None:
            images = [each for each in channels if fingerprint(each) == mark]
        elif len(others := frame.channels.keys() - info.channels) != 1 or not info.channels:
            images = [frame.image]
        else:
            images = [frame.channels[others.pop()]]  # the one that the run did not merely measure
        if not images or Volume.of(images[0]).data.shape != (1, *(info.shape or ()))[-3:]:
            raise LookupError(f"frame {t} of the images is not the one that was tracked")
        return Volume.of(images[0])

    def _open(self, info: RunInfo, position: int) -> None:
        if time.monotonic() < self._opened + (_RETRY_S if self._movie is None else 0.5):
            return
        self._opened = time.monotonic()
        stale, self._movie = self._movie, (self._named or ImageSource()).open(info, position)
        if stale is not None:
            stale.close()
