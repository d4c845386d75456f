"""A movie in one TIFF hyperstack, or in one TIFF per time point."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from os.path import commonpath
from pathlib import Path

import numpy as np
from tifffile import TiffFile

from livelineage.acquisition.stream import (
    MAX_CHANNELS,
    Frame,
    StreamInfo,
    check_frame_size,
    explain,
)
from livelineage.acquisition.tiff.axes import Axes, choose, choose_channel, resolve_axes
from livelineage.acquisition.tiff.errors import InputError, reading
from livelineage.acquisition.tiff.files import find_files, pick_time_series
from livelineage.acquisition.tiff.scale import Scale, read_scale
from livelineage.acquisition.tiff.stack import Stack


class TiffMovie:
    """The frames of one position. The options are those of `livelineage track`.

    Opening reads only the first file's metadata, and raises InputError if the movie's meaning
    is not clear. Iterating raises InputError at the first frame that cannot be read.

    Attributes
    ----------
    info
        Voxel size, interval and origin.
    shape
        Of one frame: (z, y, x) or (y, x).
    notes
        What was assumed or left out, for the user to see.
    """

    def __init__(
        self,
        inputs: Sequence[str],
        voxel_size: tuple[float, float, float] | None = None,
        interval_s: float | None = None,
        axes: str | None = None,
        channel: int | None = None,
        position: int | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._files = find_files(inputs)
        self._stated_axes = axes
        self._pages_are_z = len(self._files) > 1 or not Path(inputs[0]).expanduser().is_file()
        if len(self._files) > 1 and _spans_files(self._files[0]):
            self._files = self._files[:1]
            self.notes.append(f"Reading the files that {self._files[0].name} lists as its movie.")
        elif len(self._files) > 1:
            self._files = pick_time_series(self._files, self.notes)

        with reading(str(self._files[0])), TiffFile(self._files[0]) as tif:
            # OME keeps positions as separate series, and Micro-Manager along an axis.
            count = len(tif.series) if tif.series[0].kind == "ome" else 1
            self._series = choose("position", count, position, self.notes) if count > 1 else 0
            stack, layout = self._open(tif)
            self._position = 0
            if count == 1:
                self._position = choose("position", layout.size("P"), position, self.notes)
            self._channel = choose_channel(stack, layout, channel, self.notes)
            # The other colours of a colour image are no channels of the microscope.
            measured = layout.size("C") <= MAX_CHANNELS + 1 and "S" not in stack.axes
            self._others = [c for c in range(layout.size("C") * measured) if c != self._channel]
            self._per_file = layout.size("T")
            self.shape, self._dtype = layout.frame_shape, stack.dtype
            self._check_frames()
            self.info = self._describe(read_scale(tif, self._series), voxel_size, interval_s)

    def __len__(self) -> int:
        return len(self._files) * self._per_file

    def __iter__(self) -> Iterator[Frame]:
        # The next frame is read while the caller works on this one.
        with closing(self._frames()) as frames, ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, frames, None)
            while (frame := ahead.result()) is not None:
                ahead = reader.submit(next, frames, None)
                yield frame

    def _open(self, tif: TiffFile) -> tuple[Stack, Axes]:
        stack = Stack(tif, self._series)
        return stack, resolve_axes(stack, self._stated_axes, pages_are_z=self._pages_are_z)

    def _check_frames(self) -> None:
        if self._per_file > 1 and len(self._files) > 1:
            raise InputError(
                f"this is one of {len(self._files)} files, yet holds {self._per_file} time points; "
                "pass one file, or --axes ZYX if its pages are really planes"
            )
        if self._dtype.kind not in "buif":
            raise InputError(f"pixels of type {self._dtype} cannot be tracked")
        try:
            check_frame_size((1 + len(self._others), *self.shape), self._dtype)
        except ValueError as error:
            raise InputError(f"{error}, or pass --axes if its planes are time points") from None

    def _describe(
        self, scale: Scale, voxel_size: Sequence[float] | None, interval_s: float | None
    ) -> StreamInfo:
        size = (voxel_size or (scale.z, scale.y, scale.x))[-len(self.shape) :]
        if len(self.shape) == 3 and None in size:
            known = f"Z {scale.y:g} {scale.x:g}" if scale.y and scale.x else "Z Y X"
            otherwise = ", or --axes TYX if it is a 2D movie" if len(self) == 1 else ""
            raise InputError(
                f"the file does not state the voxel size of its {self.shape} volume; "
                f"pass --voxel-size {known} in micrometres{otherwise}"
            )
        origin = commonpath([file.absolute() for file in self._files])
        try:
            return StreamInfo.model_validate(
                {
                    "voxel_size": None if None in size else size,
                    "interval_s": scale.interval_s if interval_s is None else interval_s,
                    "position": self._series or self._position,
                    "channels": [str(channel) for channel in self._others],
                    "images": origin.encode(errors="replace").decode(),  # a path need not be text
                }
            )
        except ValueError as error:
            raise InputError(
                f"{explain(error)}; pass --voxel-size in micrometres and --interval in seconds"
            ) from None

    def _frames(self) -> Generator[Frame, None, None]:
        for number, file in enumerate(self._files):
            first = number * self._per_file
            with ExitStack() as opened:
                with reading(f"frame {first} ({file})"):
                    stack, layout = self._open(opened.enter_context(TiffFile(file)))
                    self._check_like_first(stack, layout)
                for t in range(self._per_file):
                    with reading(f"frame {first + t} ({file})"):
                        images = {
                            str(c): np.ascontiguousarray(
                                stack.read(layout.index(t, c, self._position)).transpose(
                                    layout.frame_order
                                )
                            )
                            for c in (self._channel, *self._others)
                        }
                    yield Frame(images.pop(str(self._channel)), channels=images)

    def _check_like_first(self, stack: Stack, layout: Axes) -> None:
        if (layout.frame_shape, stack.dtype) != (self.shape, self._dtype):
            raise InputError(
                f"it is {stack.dtype} of shape {layout.frame_shape}, "
                f"but earlier frames are {self._dtype} of shape {self.shape}"
            )
        if layout.size("T") != self._per_file:
            raise InputError(f"it holds {layout.size('T')} time points, not {self._per_file}")
        if layout.size("P") <= self._position:
            raise InputError("it lacks the chosen position")
        if layout.size("C") <= max([self._channel, *self._others]):
            raise InputError("it lacks a channel that the first file has")


def _spans_files(file: Path) -> bool:
    """Whether a file's metadata describes a whole movie that is spread over several files."""
    with reading(str(file)), TiffFile(file) as tif:
        return any(series.is_multifile for series in tif.series) or (
            len({series.keyframe.parent.filename for series in tif.series}) > 1
        )
