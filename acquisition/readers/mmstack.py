"""Micro-Manager's image stacks: one file, one for each position, or several of 4 GB."""

import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
from tifffile import FileHandle, TiffFile, TiffFileError, TiffPage, read_micromanager_metadata

from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.readers.planes import Entry, Metadata, PlaneSource
from livelineage.acquisition.readers.source import Choices
from livelineage.acquisition.stream import Image

_MARK = "_MMStack"
_INDEX_MARK = 54773648


def find_stacks(files: list[Path]) -> list[Path]:
    """All files of the acquisition that some files belong to; none if in colour or unindexed."""
    prefixes = {
        file.with_name(file.name.split(_MARK)[0] or ".") for file in files if _MARK in file.name
    }
    if len(prefixes) > 1:
        names = ", ".join(sorted(str(prefix) for prefix in prefixes)[:5])
        raise InputError(f"these are several acquisitions; pass a file of one of them: {names}")
    for prefix in prefixes:
        pattern = re.compile(re.escape(prefix.name + _MARK) + r".*\.tif", re.IGNORECASE)
        files = sorted(file for file in prefix.parent.iterdir() if pattern.fullmatch(file.name))
    if not files or not (prefixes or len(files) == 1) or files[0].suffix.lower() == ".klb":
        return []
    with reading(str(files[0])), TiffFile(files[0]) as tif:
        tif.filehandle.seek(8)
        marked = tif.filehandle.read(4) == struct.pack("<I", _INDEX_MARK)
        indexed = marked and "IndexMap" in read_micromanager_metadata(tif.filehandle, {"IndexMap"})
        return files if indexed and len(tif.pages.first.shape) == 2 else []


class MMStackSource(PlaneSource):
    """Goes by each file's index of planes, which tells an aborted acquisition's real extent."""

    kind = "a Micro-Manager stack"

    def __init__(self, files: list[Path], named: Path | None, choices: Choices) -> None:
        self._tif: TiffFile | None = None
        self._file: Path | None = None
        entries = []
        for file in files:
            with reading(file.name, self.kind), FileHandle(file) as handle:
                stated = read_micromanager_metadata(handle, {"Summary", "IndexMap"})
                if "IndexMap" not in stated:
                    raise InputError("its index is missing; open and save it in Micro-Manager")
            rows = stated["IndexMap"].tolist()
            entries += [Entry(p, t, c, z, file, (at,)) for c, z, t, p, at in rows if at]
        self._summary: Metadata = stated.get("Summary", {})
        own = {entry.position for entry in entries if named and entry.file.name == named.name}
        if choices.position is None and len(own) == 1:  # that position's own file was given
            places = sorted({entry.position for entry in entries})
            choices = replace(choices, position=places.index(own.pop()))
        try:
            super().__init__(named or files[0], entries, self._summary, choices)
            self._admit(sorted(self._stacks))
        finally:
            self.close()

    def close(self) -> None:
        """Close the file that was read last."""
        if self._tif is not None:
            self._tif.close()
        self._tif = self._file = None

    def _channel_names(self) -> list[str]:
        names = dict(enumerate(self._summary.get("ChNames") or ()))
        return [str(names.get(int(channel), channel)) for channel in self._channels]

    def _page(self, entry: Entry) -> TiffPage:
        if self._tif is None or self._file != entry.file:
            self.close()
            self._tif, self._file = TiffFile(entry.file), entry.file
        handle = self._tif.filehandle
        try:
            handle.seek(entry.address[0])
            page = TiffPage(self._tif, 1)
            whole = page.dataoffsets[-1] + page.databytecounts[-1] <= handle.size
        except (TiffFileError, IndexError, struct.error):
            whole = False
        if not whole:
            raise InputError(f"{entry.file.name} is truncated")
        return page

    def _plane_shape(self, entry: Entry) -> tuple[int, ...]:
        page = self._page(entry)
        self.dtype = np.dtype(page.dtype).newbyteorder("=")
        return page.shape

    def _read_plane(self, entry: Entry, out: Image) -> None:
        page = self._page(entry)
        if (page.shape, page.dtype) != (out.shape, out.dtype):
            raise InputError(f"plane {entry.z} is of another size or type than the first")
        page.asarray(out=out)

    def _metadata(self, entry: Entry) -> Metadata:
        try:
            metadata = self._page(entry).tags.valueof("MicroManagerMetadata")
        except InputError:  # reading its pixels will tell, and earlier frames are then kept
            return {}
        return metadata if isinstance(metadata, dict) else {}
