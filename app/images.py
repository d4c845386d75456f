"""Finds a run's images again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from livelineage.acquisition.notes import GAP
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
        self._run, position = run, next((first.position for first in run.timeline(0, 1)), 0)
        self.movie = named.open(self._info, position)
        # A run that came over the wire does not say which channel of the saved images it had.
        for channel in range(len(self.movie.info.channels) + 1 if named.channel is None else 0):
            if self._is_tracked_channel():
                break
            self.movie.close()
            self.movie = replace(named, channel=channel).open(self._info, position)
        self.info, self.shape = self.movie.info, self.movie.shape

    def __getitem__(self, t: int) -> Frame:
        """Frame `t` of the run. Raises InputError if it cannot be read, or is another."""
        if (frame := self._find(t)) is None:
            raise InputError(f"frame {t} of the images is not the one that was tracked")
        return frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.movie.close()

    def _is_tracked_channel(self) -> bool:
        if self._mark(0) is None:  # then it is the one that the run did not merely measure
            return set(self._info.channels) <= set(self.movie.info.channels)
        return self._find(0) is not None

    def _find(self, t: int) -> Frame | None:
        """Each stop of an acquisition may have left one stack that was saved but not tracked."""
        gaps = sum(each.detail.startswith(GAP) for each in self._run.incidents())
        mark, shape = self._mark(t), (1, *(self._info.shape or ()))[-3:]
        if mark is None and gaps and len(self.movie) > len(self._run.timeline()):
            raise InputError(f"frame {t} has no preview, by which to find it past the run's gaps")
        later = range(t + 1, min(t + 1 + gaps, len(self.movie)))
        for frame in map(self.movie.__getitem__, (t, *later)):
            if (1, *frame.image.shape)[-3:] == shape and mark in (None, fingerprint(frame.image)):
                return frame
        return None

    def _mark(self, t: int) -> int | None:
        return self._album.facts(t, "z").get("fingerprint")
