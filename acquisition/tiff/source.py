"""A movie, or a part of one, in a TIFF file."""

from pathlib import Path

import numpy as np
from tifffile import TiffFile

from livelineage.acquisition.readers.axes import resolve_axes
from livelineage.acquisition.readers.errors import InputError, reading
from livelineage.acquisition.readers.source import Choices, Source
from livelineage.acquisition.stream import Frame, Image
from livelineage.acquisition.tiff.scale import read_scale, read_times
from livelineage.acquisition.tiff.stack import Stack


class TiffSource(Source):
    """An ImageJ or OME hyperstack, or plain pages."""

    kind = "a TIFF"

    def __init__(self, path: Path, choices: Choices) -> None:
        self.path, self._tif = path, TiffFile(path)
        try:
            self._describe(self._tif, choices)
        except Exception:
            self.close()
            raise

    def read(self, t: int) -> Frame:
        """A time point's images."""

        def image(channel: int) -> Image:
            pixels = self._stack.read(self._axes.index(t, channel, self._along_axis))
            return np.ascontiguousarray(pixels.transpose(self._axes.frame_order))

        return self._gather(image)

    def close(self) -> None:
        """Close the file."""
        self._tif.close()

    def _describe(self, tif: TiffFile, choices: Choices) -> None:
        # OME keeps positions as separate series, and others along an axis.
        count = len(tif.series) if tif.series[0].kind == "ome" else 1
        series = choices.position_of(count) if count > 1 else 0
        stack = self._stack = Stack(tif, series)
        axes = resolve_axes(stack.axes, stack.shape, choices.axes, pages_are_z=choices.pages_are_z)
        self._along_axis = choices.position_of(axes.size("P")) if count == 1 else 0
        self._axes, self.position = axes, series or self._along_axis
        channels = axes.size("C")
        colour = channels > 1 and stack.axes[axes.letters.index("C")] == "S"
        if colour and choices.channel is None:
            raise InputError(
                "this is a colour image; pass --channel 0, 1 or 2 for red, green or blue "
                f"(or --axes, if the {channels} colours are really planes)"
            )
        self._choose_channel(choices, channels)
        if "S" in stack.axes:  # the other colours are no channels of the microscope
            self.others = {}
        self.shape, self.dtype, self.count = axes.frame_shape, stack.dtype, axes.size("T")
        self.scale = read_scale(tif, series)
        if self.count > 1 and choices.axes is None:
            self.times_s = read_times(tif, series, self.channel, self.count)


def spans_files(file: Path) -> bool:
    """Whether a file's metadata describes a whole movie that is spread over several files."""
    with reading(str(file)), TiffFile(file) as tif:
        return any(series.is_multifile for series in tif.series) or (
            len({series.keyframe.parent.filename for series in tif.series}) > 1
        )
