"""Frames that wait on disk."""

import heapq
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from os import PathLike
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from livelineage.acquisition.stream import Image


@dataclass(frozen=True)
class Spill:
    """Where a sender's frames wait once its memory is full, and how much they may take."""

    folder: str | PathLike[str] | None = None
    """By default the user's cache folder, since the temporary one is often held in memory."""
    quota: int = 256 * 2**30
    """In bytes."""
    reserve: int = 5 * 2**30
    """Bytes that stay free on that disk. If something else uses them, the spill shrinks."""


class SpillFile:
    """Images of one size in the slots of a nameless file, which no crash leaves behind.

    For one thread at a time.
    """

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._folder = Path(spill.folder or user_cache_path("livelineage")).absolute()
        self._file: FileIO | None = None
        self._free: list[int] = []
        self._slot_bytes = 0
        self.slots = 0

    @property
    def crowding(self) -> bool:
        """Whether it takes space from the reserve."""
        return self.slots > 0 and self._room() < 0

    def write(self, images: list[Image]) -> list[int]:
        """Store images and return their slots. Raises OSError, with the cause, if it cannot."""
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        size = self._slot_bytes = self._slot_bytes if self.slots else images[0].nbytes
        growth = max(len(images) - len(self._free), 0)
        if images[0].nbytes != size:
            raise OSError("the frames differ in size")
        if (self.slots + growth) * size > self._spill.quota:
            raise OSError("the spill has reached its quota")
        if growth and growth * size > self._room():
            raise OSError(f"the disk of {self._folder} is down to its reserve")
        slots = [heapq.heappop(self._free) for _ in images[growth:]]
        slots += range(self.slots, self.slots + growth)
        self.slots += growth
        try:
            for slot, image in zip(slots, images, strict=True):
                self._file.seek(slot * size)
                rest = image.reshape(-1).view(np.uint8).data
                while rest:
                    rest = rest[self._file.write(rest) :]
        except OSError:
            self.free(slots)
            raise
        return slots

    def read(self, slot: int, shape: tuple[int, ...], dtype: str) -> Image:
        """The image in a slot."""
        assert self._file is not None
        self._file.seek(slot * self._slot_bytes)
        kind = np.dtype(dtype).newbyteorder("<")
        return np.fromfile(self._file, kind, self._slot_bytes // kind.itemsize).reshape(shape)

    def free(self, slots: list[int]) -> None:
        """Give slots back, and to the disk those at the file's end."""
        for slot in slots:
            heapq.heappush(self._free, slot)
        if self._file is not None and self.slots - 1 in slots:
            self._free.sort()
            while self._free and self._free[-1] == self.slots - 1:
                self.slots = self._free.pop()
            self._file.truncate(self.slots * self._slot_bytes)

    def close(self) -> None:
        """Remove the file."""
        if self._file is not None:
            self._file.close()

    def _room(self) -> int:
        # The folder looks empty, so a cleaner may remove it. The file lives on.
        for folder in (self._folder, *self._folder.parents):
            with suppress(OSError):
                return shutil.disk_usage(folder).free - self._spill.reserve
        return 0
