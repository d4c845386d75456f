"""What every source of images provides, whether it is a file or a microscope."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

MAX_FRAME_BYTES = 8 * 2**30
"""Eight times a 16-bit stack of 128 planes from a 2048 × 2048 camera."""
MAX_CHANNELS = 16
_FILLABLE = 0.1  # share of a stack's planes that may be copied from their neighbours
_SAMPLED_VOXELS = 4096

Image = NDArray[Any]
Offset = tuple[float, float, float]
_Length = Annotated[float, Field(ge=1e-3, le=1e3)]
ChannelName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")]


class ReadAs(BaseModel):
    """How a movie on disk was read, so that it can be opened again."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    pattern: Annotated[str, Field(max_length=4096)] | None = None
    """The glob that picked its files."""
    axes: Annotated[str, Field(max_length=16)] | None = None
    channel: int = 0


class StreamInfo(BaseModel):
    """What holds for every frame of a movie."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    voxel_size: Annotated[tuple[_Length, ...], Field(min_length=2, max_length=3)] | None = None
    """(z, y, x) or (y, x) in micrometres; None for uncalibrated 2D images."""
    calibrated: bool = True
    """False if the voxel size gives only the ratio of the steps, in pixels."""
    interval_s: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Seconds between frames; None if unknown."""
    position: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Index of the stage position at which the movie is taken."""
    images: Annotated[str, Field(max_length=4096)] | None = None
    """Where the images are saved."""
    read_as: ReadAs | None = None
    channels: Annotated[tuple[ChannelName, ...], Field(max_length=MAX_CHANNELS)] = ()
    """The other channels, in which each nucleus is measured."""
    affine: tuple[Offset, Offset, Offset] | None = None
    """For a skewed stack, the matrix from (plane, row, column) to micrometres of z, y, x."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("two channels have the same name")
        if self.affine is None:
            return self
        if self.voxel_size is not None:
            raise ValueError("give a voxel size or an affine, not both")
        steps = np.linalg.norm(self.matrix.clip(-1e6, 1e6), axis=0)
        if not ((steps >= 1e-3) & (steps <= 1e3)).all():
            raise ValueError("each column of the affine is a step of 0.001 to 1000 micrometres")
        directions = self.matrix / steps
        if abs(directions[:, 1] @ directions[:, 2]) > 0.01:
            raise ValueError("the affine's last two columns, the camera's axes, are not orthogonal")
        if abs(np.linalg.det(directions)) < 0.05:
            raise ValueError("the affine's first column, the scan, lies in the image plane")
        return self

    @property
    def matrix(self) -> NDArray[np.float64]:
        """Turns (plane, row, column) into z, y, x, with or without an affine."""
        if self.affine is not None:
            return np.array(self.affine)
        return np.diag((1.0, 1.0, 1.0, *(self.voxel_size or ()))[-3:])

    def time_of(self, index: int, time_s: float | None) -> float | None:
        """A frame's own time if it has one, or else the time that the interval implies."""
        if time_s is None and self.interval_s is not None:
            return index * self.interval_s
        return time_s


@dataclass(frozen=True)
class Frame:
    """One time point."""

    image: Image
    time_s: float | None = None
    offset_um: Offset = (0.0, 0.0, 0.0)
    """Where the image's first voxel lies relative to the first frame's, as z, y, x."""
    channels: Mapping[str, Image] = field(default_factory=dict)
    """Those of the stream's other channels that were taken this time."""


def checksum(frame: Frame, earlier: int = 0) -> int:
    """Tells movies apart by a sample of each frame. `earlier` is that of the frames before."""
    sample = frame.image.flat[:: frame.image.size // _SAMPLED_VOXELS | 1].astype("<f8")
    return zlib.crc32(np.array(frame.offset_um, "<f8").tobytes() + sample.tobytes(), earlier)


def intensity_column(channel: str) -> str:
    """The column of a table of nuclei that holds their level in another channel."""
    return f"intensity_{channel}"


def check_frame_size(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """Return the bytes that a frame takes, or raise ValueError if it is past the limit."""
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_FRAME_BYTES:
        raise ValueError(
            f"a {dtype.name} frame of shape {shape} is over the limit of "
            f"{MAX_FRAME_BYTES // 2**30} GiB; crop or bin it"
        )
    return size


def stand_ins(missing: set[int], count: int) -> dict[int, int] | None:
    """The nearest plane for each that a stack lacks, or None if it lacks too many."""
    present = [plane for plane in range(count) if plane not in missing]
    if missing and (len(present) < 2 or len(missing) > max(_FILLABLE * count, 1)):
        return None
    return {plane: present[np.abs(np.subtract(present, plane)).argmin()] for plane in missing}


def explain(error: BaseException) -> str:
    """One line for an error, without the links and input dumps of a pydantic error."""
    if not isinstance(error, ValidationError):
        return str(error) or type(error).__name__
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")[:300]
        for fault in error.errors()[:5]
    ).replace("Value error, ", "")
