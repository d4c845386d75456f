"""What the writers of all formats read a run through."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import intensity_column
from livelineage.store import FrameRecord, Run
from livelineage.store.overlay import daughters, rows_of
from livelineage.tracker.results import NUCLEUS, Nuclei

# Scripts rely on this order: new columns go at the end.
COLUMNS = (
    "id", "parent_id", "t", "z", "y", "x", "track_id", "confidence", "time_s", "position",
    "z_voxel", "y_voxel", "x_voxel", "radius", "axial_radius", "intensity", "interpolated",
    "division_confidence", "divides_soon",
)  # fmt: skip
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Linked:
    """A frame with its links resolved. Each array has a value for each nucleus."""

    frame: FrameRecord
    parents: Integers
    """The row in the frame before, or -1."""
    labels: Integers
    """Its unbranched track, numbered from 1 without gaps."""
    begins: NDArray[np.bool_]
    """Whether it is the first of its track."""
    parent_labels: Integers
    """Or 0."""
    lineages: Integers
    """The id of its earliest ancestor."""

    @property
    def nuclei(self) -> Nuclei:
        """The frame's nuclei."""
        return self.frame.nuclei


class Job:
    """The frames that were final when the export began, with the user's edits."""

    def __init__(self, run: Run, notes: list[str]) -> None:
        self.run, self.info, self.notes = run, run.info, notes
        self.counts = run.counts()
        self.stop = max(self.counts, default=-1) + 1
        self.count = 0
        """The nuclei that the last pass over the frames gave."""

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        """Of the nuclei, with the optional fields that this run has."""
        if frame := self.run.frame(self.stop - 1) or self.run.latest():
            return frame.nuclei.dtype
        levels = [(intensity_column(name), np.float64) for name in self.info.channels]
        return np.dtype([*NUCLEUS.descr, *levels])

    @property
    def columns(self) -> list[str]:
        """Of a table."""
        return [*COLUMNS, *(name for name in self.dtype.names or () if name not in COLUMNS)]

    def frames(self) -> Iterator[FrameRecord]:
        """One in memory at a time."""
        self.count = 0
        for frame in self.run.frames(0, self.stop):
            self.count += len(frame.nuclei)
            yield frame

    def linked(self) -> Iterator[Linked]:
        """The frames, for formats that are built of tracks or lineages."""
        ids = labels = lineages = np.empty(0, np.int64)
        tracks = 0
        for frame in self.frames():
            parents = rows_of(ids, frame.nuclei["parent_id"]).astype(np.int64)
            ids, begins = frame.nuclei["id"], (parents < 0) | daughters(parents)
            parent_labels = np.append(labels, 0)[parents]
            labels = np.where(begins, tracks + np.cumsum(begins), parent_labels)
            lineages = np.where(parents < 0, ids, np.append(lineages, 0)[parents])
            tracks += int(begins.sum())
            yield Linked(frame, parents, labels, begins, parent_labels, lineages)
