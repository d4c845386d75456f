"""Finds a run's images again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from livelineage.acquisition.readers import InputError, Movie, open_movie
from livelineage.acquisition.stream import Frame, ReadAs
from livelineage.previews import Album
from livelineage.previews.volume import fingerprint
from livelineage.store import Run, RunInfo


@dataclass(frozen=True)
class ImageSource:
    """What the user says about the images, in place of what the run says."""

    inputs: Sequence[str] = ()
    axes: str | None = None
    channel: int | None = None
    position: int | None = None

    def open(self, info: RunInfo, position: int) -> Movie:
        """Open them as they were when they were tracked, or raise InputError."""
        read_as = info.read_as or ReadAs()
        if not (inputs := self.inputs or [*filter(None, [read_as.pattern or info.images])]):
            raise InputError("the run does not say where its images are")
        size = info.voxel_size or ((1.0, 1.0, 1.0) if info.affine else None)  # else 2D, in pixels
        channel = read_as.channel if self.channel is None and info.read_as else self.channel
        position = position if self.position is None else self.position
        axes = self.axes or read_as.axes
        return open_movie(inputs, size, info.interval_s, axes, channel, position or None)


class RunImages:
    """A run's movie, in the channel that was tracked. It gives no frame but one that was."""

    def __init__(self, run: Run, named: ImageSource | None = None) -> None:
        named, self._info, self._album = named or ImageSource(), run.info, Album(run.folder)
        position = next((first.position for first in run.timeline(0, 1)), 0)
        self.movie = named.open(self._info, position)
        # A run that came over the wire does not say which channel of the saved images it had.
        for channel in range(len(self.movie.info.channels) + 1 if named.channel is None else 0):
            if self._is_tracked_channel():
                break
            self.movie.close()
            self.movie = replace(named, channel=channel).open(self._info, position)

    def __getitem__(self, t: int) -> Frame:
        """Frame `t` of the run. Raises InputError if it cannot be read, or is another."""
        if not self._is_tracked(frame := self.movie[t], t):
            raise InputError(f"frame {t} of the images is not the one that was tracked")
        return frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.movie.close()

    def _is_tracked_channel(self) -> bool:
        if self._mark(0) is None:  # then it is the one that the run did not merely measure
            return set(self._info.channels) <= set(self.movie.info.channels)
        return self._is_tracked(self.movie[0], 0)

    def _is_tracked(self, frame: Frame, t: int) -> bool:
        alike = (1, *frame.image.shape)[-3:] == (1, *(self._info.shape or ()))[-3:]
        return alike and self._mark(t) in (None, fingerprint(frame.image))

    def _mark(self, t: int) -> int | None:
        return self._album.facts(t, "z").get("fingerprint")
