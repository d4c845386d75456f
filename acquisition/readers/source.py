"""What the reader of each format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.units import Scale
from livelineage.acquisition.stream import MAX_CHANNELS, Frame, Image

_MOST_PLAUSIBLE_CHANNELS = 4


@dataclass(frozen=True)
class Choices:
    """What the user asked for, and the notes that tell them what was assumed."""

    axes: str | None = None
    channel: int | None = None
    position: int | None = None
    pages_are_z: bool = False
    """Time runs across files, so a file's unlabelled pages are planes."""
    notes: list[str] = field(default_factory=list)
    position_counts: list[int] = field(default_factory=list)
    """How many positions there were to choose from, each time."""

    def position_of(self, count: int, names: Sequence[str] = ()) -> int:
        """The index of the position to track."""
        self.position_counts.append(count)
        return self._choose("position", count, self.position, names)

    def channel_of(self, count: int, names: Sequence[str] = ()) -> int:
        """The channel to track. The first is the default, unless that is likely to be wrong."""
        if self.channel is None and count > _MOST_PLAUSIBLE_CHANNELS and not names:
            raise InputError(
                f"the file claims {count} channels; pass --channel N, or --axes if they are "
                "really planes or time points"
            )
        return self._choose("channel", count, self.channel, names)

    def _choose(self, what: str, count: int, chosen: int | None, names: Sequence[str]) -> int:
        listed = ", ".join(f"{index}: {name}" for index, name in enumerate(names[:12]))
        listed = listed and f" ({listed})"
        if chosen is None:
            if count > 1:
                self.notes.append(f"Using {what} 0 of {count}{listed}; pass --{what} for another.")
            return 0
        if not 0 <= chosen < count:
            raise InputError(
                f"--{what} {chosen} is out of range: there are {count}{listed}, counted from 0"
            )
        return chosen


class Source(ABC):
    """The time points of one position. Making one reads metadata only."""

    kind: str
    """What an unreadable file is not, such as "a TIFF"."""
    path: Path
    """The file or folder by which it can be opened again."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    count: int
    scale = Scale()
    position = 0
    channel = 0
    others: dict[str, int]
    """The name and index of each channel that is measured."""
    times_s: list[float] | None = None
    """When each time point was taken, if the files say."""

    @abstractmethod
    def read(self, t: int) -> Frame:
        """A time point's images. May raise anything."""

    def file_of(self, t: int) -> Path:
        """What to name if a time point cannot be read."""
        return self.path

    def close(self) -> None:  # noqa: B027 (most formats keep no file open)
        """Release its files."""

    def _choose_channel(self, choices: Choices, count: int, names: Sequence[str] = ()) -> None:
        self.channel = choices.channel_of(count, names)
        measured = range(count if count <= MAX_CHANNELS + 1 else 0)
        self.others = {str(index): index for index in measured if index != self.channel}

    def _gather(self, read: Callable[[int], Image]) -> Frame:
        """A frame from a function that reads one channel."""
        return Frame(read(self.channel), channels={n: read(c) for n, c in self.others.items()})


class GrowingSource(Source):
    """A source that can be read while it is written."""

    @abstractmethod
    def grow(self, *, ended: bool = False) -> bool:
        """Take in the time points that have become whole, and say if any file has changed.

        Once writing has `ended`, those that were held back for want of proof are taken too.
        """
