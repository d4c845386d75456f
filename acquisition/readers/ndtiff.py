"""NDTiff, which pycromanager and Micro-Manager 2 write."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted
from tifffile import FileHandle, read_micromanager_metadata

from livelineage.acquisition.readers.errors import InputError, NotYetError
from livelineage.acquisition.readers.planes import Entry, Metadata, PlaneSource
from livelineage.acquisition.readers.source import Choices, GrowingSource
from livelineage.acquisition.stream import Image

INDEX = "NDTiff.index"
_KNOWN_AXES = {"time", "channel", "z"}
_FIELDS = struct.Struct("<8I")
_EIGHT_BIT, _COLOUR = 0, 2


def find_indices(path: Path) -> list[Path]:
    """The index of the data set at a path, or those of the data sets in a folder."""
    if path.is_file():
        ours = path.name == INDEX or "NDTiffStack" in path.name
        return [path.with_name(INDEX)] if ours and path.with_name(INDEX).is_file() else []
    for pattern in (INDEX, f"Full resolution/{INDEX}", f"*/{INDEX}"):
        if found := natsorted(path.glob(pattern)):
            return found
    return []


class Index:
    """Reads an index as it grows. An entry is added only after its plane is written."""

    def __init__(self, file: Path, offset: int = 0) -> None:
        self._file, self.offset = file, offset
        self._files: dict[bytes, Path] = {}

    def news(self) -> Iterator[Entry]:
        """The entries from `offset` on."""
        return (entry for _, entry in self.records())

    def records(self) -> Iterator[tuple[dict[str, Any], Entry]]:
        """The same, each with all its axes."""
        with self._file.open("rb") as index:
            index.seek(self.offset)
            while True:
                axes, name = (index.read(int.from_bytes(index.read(4)[:2], "little")) for _ in "12")
                fields = index.read(_FIELDS.size)
                # The Java writer fills a file of zeros, and a killed writer stops anywhere.
                if not axes or len(fields) < _FIELDS.size or not _FIELDS.unpack(fields)[6]:
                    return
                self.offset = index.tell()
                if name not in self._files:
                    self._files[name] = self._file.with_name(name.decode())
                named = json.loads(axes)
                yield named, _entry(named, self._files[name], _FIELDS.unpack(fields))


def _entry(axes: dict[str, Any], file: Path, address: tuple[int, ...]) -> Entry:
    # Tiles, cameras and other views are chosen like positions.
    rest = [axes[key] for key in sorted(axes.keys() - _KNOWN_AXES)]
    position = rest[0] if len(rest) == 1 else "-".join(map(str, rest))
    time, z = int(axes.get("time", 0)), int(axes.get("z", 0))
    return Entry(position, time, axes.get("channel", ""), z, file, address)


def plane_type(entry: Entry) -> tuple[tuple[int, int], np.dtype[Any]]:
    """The shape and the type of a plane."""
    _, width, height, pixel_type, *_ = entry.address
    if pixel_type == _COLOUR:
        raise InputError("its images are in colour, which is not read from NDTiff")
    return (height, width), np.dtype(np.uint8 if pixel_type == _EIGHT_BIT else np.uint16)


def read_plane(entry: Entry, out: Image) -> None:
    """Fill an array with a plane's pixels."""
    offset, width, height, pixel_type, compression, metadata_at, *_ = entry.address
    like = (height, width) == out.shape and (pixel_type == _EIGHT_BIT) == (out.itemsize == 1)
    if not like or compression or pixel_type == _COLOUR:
        raise InputError(f"plane {entry.z} is of another size or type than the first")
    with entry.file.open("rb", buffering=0) as file:
        file.seek(offset)
        count = file.readinto(out.data)
        file.seek(metadata_at)
        # The file is made at its full size, and a plane's metadata follows its pixels.
        if count != out.nbytes or file.read(1) != b"{":
            raise InputError(f"{entry.file.name} is truncated")


class NDTiffSource(PlaneSource, GrowingSource):
    """One data set, or several that continue one another."""

    kind = "NDTiff"

    def __init__(self, path: Path, choices: Choices, *, growing: bool = False) -> None:
        files = find_indices(path)
        self._indices = [Index(file) for file in files]
        parts = [list(index.news()) for index in self._indices]
        entries = [entry for part in parts for entry in part]
        if growing and len({entry.time for entry in entries}) < 2:
            raise NotYetError("its first time point is not whole", len(entries))
        places = [{entry[:2] for entry in part} for part in parts]
        if len(set().union(*places)) < sum(map(len, places)):
            names = ", ".join(file.parent.name for file in files[:5])
            raise InputError(f"it holds several NDTiff data sets; pass one of them: {names}")
        summary: Metadata = {}
        if entries:
            with FileHandle(entries[0].file) as handle:
                summary = read_micromanager_metadata(handle, {"Summary"}).get("Summary", {})
        super().__init__(path if path.is_dir() else path.parent, entries, summary, choices)
        # As while imaging, channels go by their names.
        self.others = {str(self._channels[c]): c for c in self.others.values()}
        self._done = -np.inf
        self.grow(ended=not growing)
        if not self.count:
            raise NotYetError("it has no whole stack of the chosen channel", len(entries))

    def grow(self, *, ended: bool = False) -> bool:
        """Take in the time points that have all their planes, or that a later one follows."""
        news = [entry for index in self._indices for entry in index.news()]
        self._add(news)
        times = sorted(time for time in self._stacks if time > self._done)
        if times and not ended:
            point = self._stacks[times[-1]]
            if any(len(point.get(channel, ())) < len(self._slots) for channel in self._channels):
                times.pop()
        self._admit(times)
        self._done = max([self._done, *times])
        return bool(news)

    def _plane_shape(self, entry: Entry) -> tuple[int, ...]:
        shape, self.dtype = plane_type(entry)
        return shape

    def _read_plane(self, entry: Entry, out: Image) -> None:
        read_plane(entry, out)

    def _metadata(self, entry: Entry) -> Metadata:
        with entry.file.open("rb") as file:
            file.seek(entry.address[5])
            text = file.read(min(entry.address[6], 2**24))
        try:
            return dict(json.loads(text))
        except ValueError:  # reading its pixels will tell, and earlier frames are then kept
            return {}
