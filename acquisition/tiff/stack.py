"""The array in a TIFF file, read a few pages at a time."""

import math
import struct
from collections.abc import Sequence

import numpy as np
from tifffile import TiffFile

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.stream import Image


class Stack:
    """One image series of an open file, with the axis letters that tifffile gives it.

    tifffile reads what it can of a damaged file and fills the rest with zeros. A tracker would
    take that for dying cells, so here every missing page is an error.
    """

    def __init__(self, tif: TiffFile, series: int = 0) -> None:
        self._tif = tif
        self._series = tif.series[series]
        self._page = self._series.keyframe
        self._offset = self._series.dataoffset
        self._appended = False
        self.axes: str = self._series.axes
        self.shape: tuple[int, ...] = self._series.shape
        self.dtype = self._series.dtype.newbyteorder("=")
        self.page_shape: tuple[int, ...] = self._page.shape
        if self._series.kind in {"generic", "uniform", "shaped"}:
            self._recover_layout()

    def _recover_layout(self) -> None:
        stated = self._tif.imagej_metadata
        if stated and self._page.is_final:
            # Cut short. ImageJ keeps the pixels in one block, so the early frames are intact.
            sizes = [stated.get(key, 1) for key in ("frames", "slices", "channels")]
            self.axes, self.shape = "TZC" + self._page.axes, (*sizes, *self.page_shape)
            self._offset = self._page.dataoffsets[0]
            return
        if self._series.kind != "shaped" or self._offset is None or len(self._tif.series) > 1:
            self._check_complete()
        parts = [part for part in self._tif.series if not part.keyframe.is_reduced]
        if len(parts) > 1:  # written by appending a plane or a volume at a time
            for index, part in enumerate(parts):
                if (part.shape, part.dtype) != (self.shape, self._series.dtype):
                    raise InputError(f"image {index} has shape {part.shape}, not {self.shape}")
            self.axes, self.shape = "I" + self.axes, (len(parts), *self.shape)
            self._pages = [page for part in parts for page in part]
            self._offset, self._appended = None, True

    def _check_complete(self) -> None:
        layout, pages = self._tif.tiff, self._tif.pages
        if self._number_at(pages.next_page_offset or 0, layout.offsetformat):
            raise InputError(f"the file is truncated after page {len(pages)}")
        # OME metadata comes last in a file. Without it, time points would pass for planes.
        tags_lost = self._number_at(self._page.offset, layout.tagnoformat) > len(self._page.tags)
        if tags_lost and not self._page.description:
            raise InputError("the file is truncated: its metadata is missing")

    def _number_at(self, offset: int, layout: str) -> int:
        self._tif.filehandle.seek(offset)
        return int(struct.unpack(layout, self._tif.filehandle.read(struct.calcsize(layout)))[0])

    def read(self, index: Sequence[int | slice]) -> Image:
        """The part of the array that an index, with one entry for each axis, selects."""
        page_size, outer = math.prod(self.page_shape), len(self.shape)
        while outer and math.prod(self.shape[outer:]) < page_size:
            outer -= 1
        wanted = np.array(0)  # page numbers, with one axis for each slice
        for size, chosen in zip(self.shape[:outer], index, strict=False):
            wanted = np.add.outer(wanted * size, range(size)[chosen])
        pages = self._read_pages(wanted.ravel().tolist())
        block = pages.reshape(wanted.shape + self.shape[outer:])
        return np.ascontiguousarray(block[(..., *index[outer:])])

    def _read_pages(self, numbers: list[int]) -> Image:
        out = np.empty((len(numbers), *self.page_shape), self.dtype)
        if self._offset is None:
            for number, plane in zip(numbers, out, strict=True):
                self._decode(number, plane)
            return out
        handle, stored = self._page.parent.filehandle, self.dtype.newbyteorder(self._tif.byteorder)
        adjacent = numbers[-1] - numbers[0] == len(numbers) - 1
        for number, block in zip(numbers, [out] if adjacent else out, strict=False):
            start = self._offset + number * out[0].nbytes
            if start + block.nbytes > handle.size:
                raise InputError("the file is truncated")
            handle.seek(start)
            handle.read_array(stored, block.size, out=block.reshape(-1))
        return out

    def _decode(self, number: int, plane: Image) -> None:
        page = self._pages[number] if self._appended else self._series[number]
        if page is None:
            raise InputError(f"page {number} is missing")
        handle = page.parent.filehandle
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > handle.size:
            raise InputError("the file is truncated")
        # A series may span several files, which tifffile leaves closed.
        elsewhere = handle.closed
        if elsewhere:
            handle.open()
        try:
            plane[...] = page.asarray()
        finally:
            if elsewhere:
                handle.close()
