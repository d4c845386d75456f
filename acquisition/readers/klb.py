"""KLB, the Keller lab's format: a header, and blocks that are compressed one by one."""

import bz2
import math
import struct
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.units import MICROMETRES, SECONDS, Scale, convert
from livelineage.acquisition.stream import Frame, Image, check_frame_size

# Version, sizes along x, y, z, c and t, spacings, type, compression, a comment, block sizes.
_HEADER = struct.Struct("<B5I5fBB256s5I")
_TYPES = ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8")
_DECODERS: dict[int, Callable[[], Any]] = {1: bz2.BZ2Decompressor, 2: zlib.decompressobj}


class KlbSource(Source):
    """One file, of up to five axes. pyklb is not used, as it can abort the whole process."""

    kind = "KLB"

    def __init__(self, path: Path, choices: Choices) -> None:
        if choices.axes is not None:
            raise InputError("KLB labels its axes, so --axes has no use here")
        self.path, size = path, path.stat().st_size
        with path.open("rb") as file:
            fields = _HEADER.unpack(file.read(_HEADER.size))
            version, pixel_type, self._compression = fields[0], *fields[11:13]
            if version != 2 or pixel_type >= len(_TYPES) or self._compression > 2:
                raise InputError("it is not a KLB file of version 2")
            self._sizes, self._block = np.array(fields[5:0:-1]), np.array(fields[:-6:-1])
            self._grid = [
                -(-n // step) for n, step in zip(fields[5:0:-1], fields[:-6:-1], strict=True)
            ]
            start = _HEADER.size + 8 * math.prod(self._grid)
            if not _HEADER.size < start <= size:
                raise InputError("the file is truncated")
            ends = np.frombuffer(file.read(start - _HEADER.size), "<i8")
        self._bounds = start + np.append(0, ends)
        if (np.diff(self._bounds) <= 0).any() or self._bounds[-1] > size:
            raise InputError("the file is truncated")
        self.count, channels, *sizes = self._sizes.tolist()
        self.shape, self.dtype = tuple(sizes[sizes[0] == 1 :]), np.dtype(_TYPES[pixel_type])
        check_frame_size(tuple(np.minimum(self._block, self._sizes).tolist()), self.dtype)
        self.position = choices.position_of(1)
        self._choose_channel(choices, channels)
        interval, _, *spacing = (float(f"{step:.6g}") for step in fields[10:5:-1])
        # Writers put 1 where they know no better.
        z, y, x = (convert(s, "um", MICROMETRES) if set(spacing) != {1} else None for s in spacing)
        self.scale = Scale(z, y, x, convert(interval, "s", SECONDS) if interval != 1 else None)

    def read(self, t: int) -> Frame:
        """A time point's images."""
        return self._gather(lambda channel: self._read(t, channel))

    def _read(self, t: int, channel: int) -> Image:
        image = np.empty(self._sizes[2:], self.dtype)

        def fill(place: tuple[int, ...]) -> None:
            low = self._block * place
            high = np.minimum(low + self._block, self._sizes)
            block = self._decode(
                int(np.ravel_multi_index(place, self._grid)), (high - low).tolist()
            )
            image[tuple(map(slice, low[2:], high[2:]))] = block[t - low[0], channel - low[1]]

        outer = [t // self._block[0]], [channel // self._block[1]]
        with ThreadPoolExecutor() as pool:
            list(pool.map(fill, product(*outer, *map(range, self._grid[2:]))))
        return image.reshape(self.shape)

    def _decode(self, number: int, shape: list[int]) -> Image:
        with self.path.open("rb") as file:
            file.seek(self._bounds[number])
            data = file.read(self._bounds[number + 1] - self._bounds[number])
        if self._compression:
            size = math.prod(shape) * self.dtype.itemsize
            decoder = _DECODERS[self._compression]()
            data = decoder.decompress(data, size + 1)
            if not decoder.eof:  # its checksum comes last
                raise InputError(f"block {number} is damaged")
        return np.frombuffer(data, self.dtype.newbyteorder("<")).reshape(shape)
