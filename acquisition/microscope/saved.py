"""Reads planes back from the NDTiff data sets that an acquisition has written, or is writing."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.microscope.planes import Plane
from livelineage.acquisition.readers.ndtiff import INDEX, Index, plane_type, read_plane
from livelineage.acquisition.stream import Image


class SavedImages:
    """Any thread may use it. The indices are read only once a plane is asked for."""

    def __init__(self, journal: Journal, view: Mapping[str, object]) -> None:
        self._journal, self._view, self._lock = journal, view, threading.Lock()
        self.folders = [Path(folder) for folder in journal.items("data-sets")]
        self._indices: dict[Path, Index] = {}
        self._offsets: defaultdict[tuple[Path, str, int], array[int]] = defaultdict(
            lambda: array("q")
        )

    def add(self, dataset: Any) -> None:
        """Note that an `ndstorage` data set has got another plane."""
        # Its Python writer buffers the index, and a kill would leave the last planes unfindable.
        with suppress(AttributeError, ValueError):
            dataset._index_file.flush()
        if (folder := Path(dataset.path).absolute()) not in self.folders:
            self.folders.append(folder)
            self._journal.append("data-sets", str(folder))

    def planes(self, position: str, time: int) -> Iterator[tuple[Image, Plane]]:
        """Those of one stack that are on disk, in the order in which they were taken."""
        for folder in self.folders.copy():
            for offset in self._find(folder, position, time):
                axes, entry = next(Index(folder / INDEX, offset).records())
                image = np.empty(*plane_type(entry))
                read_plane(entry, image)
                yield image, Plane.of_event({"axes": axes})

    def _find(self, folder: Path, position: str, time: int) -> list[int]:
        with self._lock, suppress(FileNotFoundError):  # other data sets may still be there
            index = self._indices.setdefault(folder, Index(folder / INDEX))
            offset = index.offset
            for axes, _ in index.records():
                plane = Plane.of_event({"axes": axes})
                if plane.shows(self._view):
                    self._offsets[folder, plane.position, plane.time].append(offset)
                offset = index.offset
        return list(self._offsets.get((folder, position, time), ()))
