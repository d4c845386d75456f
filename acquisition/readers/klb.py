"""KLB, the Keller lab's block format."""

import math
import struct
from pathlib import Path

import numpy as np

from livelineage.acquisition.readers.errors import InputError
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.readers.units import MICROMETRES, SECONDS, Scale, convert
from livelineage.acquisition.stream import Frame, Image

# Version, sizes along x, y, z, c and t, spacings, type, compression, a comment, block sizes.
_HEADER = struct.Struct("<B5I5fBB256s5I")


class KlbSource(Source):
    """One file, of up to five axes."""

    kind = "KLB"

    def __init__(self, path: Path, choices: Choices) -> None:
        try:
            import pyklb
        except ImportError:
            raise InputError("reading KLB needs an extra: pip install 'livelineage[klb]'") from None
        if choices.axes is not None:
            raise InputError("KLB labels its axes, so --axes has no use here")
        _check_whole(path)
        header = pyklb.readheader(str(path))
        self._read_part = pyklb.readroi
        self.count, channels, *sizes = header["imagesize_tczyx"].tolist()
        self.path, self.dtype, self._last = path, header["datatype"], [n - 1 for n in sizes]
        self.shape, self.position = tuple(sizes[sizes[0] == 1 :]), choices.position_of(1)
        self._choose_channel(choices, channels)
        interval, _, *spacing = (float(f"{step:.6g}") for step in header["pixelspacing_tczyx"])
        # Writers put 1 where they know no better.
        z, y, x = (convert(s, "um", MICROMETRES) if set(spacing) != {1} else None for s in spacing)
        self.scale = Scale(z, y, x, convert(interval, "s", SECONDS) if interval != 1 else None)

    def read(self, t: int) -> Frame:
        """A time point's images."""

        def image(channel: int) -> Image:
            pixels = self._read_part(
                str(self.path), [t, channel, 0, 0, 0], [t, channel, *self._last]
            )
            return np.ascontiguousarray(pixels).reshape(self.shape)

        return self._gather(image)


def _check_whole(path: Path) -> None:
    """The C library trusts the header, and may crash or leave pixels unset if it is wrong."""
    with path.open("rb") as file:
        fields = _HEADER.unpack(file.read(_HEADER.size))
        blocks = math.prod(-(-n // step) for n, step in zip(fields[1:6], fields[-5:], strict=True))
        size, start = path.stat().st_size, _HEADER.size + 8 * blocks
        if fields[0] != 2 or not _HEADER.size < start <= size:
            raise InputError("truncated, or not a KLB file of version 2")
        ends = np.frombuffer(file.read(8 * blocks), "<u8")
        if not ends[0] or (ends[1:] <= ends[:-1]).any() or start + int(ends[-1]) > size:
            raise InputError("the file is truncated")
