"""What every source of images provides, whether it is a file or a microscope."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

MAX_FRAME_BYTES = 8 * 2**30
"""Eight times a 16-bit stack of 128 planes from a 2048 × 2048 camera."""

Image = NDArray[Any]
Offset = tuple[float, float, float]
_Length = Annotated[float, Field(ge=1e-3, le=1e3)]


class StreamInfo(BaseModel):
    """What holds for every frame of a movie."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    voxel_size: Annotated[tuple[_Length, ...], Field(min_length=2, max_length=3)] | None = None
    """(z, y, x) or (y, x) in micrometres; None for uncalibrated 2D images."""
    interval_s: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Seconds between frames; None if unknown."""
    position: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Index of the stage position at which the movie is taken."""
    images: Annotated[str, Field(max_length=4096)] | None = None
    """Where the images are saved."""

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


def check_frame_size(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """Return the bytes that a frame takes, or raise ValueError if it is past the limit."""
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_FRAME_BYTES:
        raise ValueError(
            f"a {dtype.name} frame of shape {shape} is over the limit of "
            f"{MAX_FRAME_BYTES // 2**30} GiB; crop or bin it"
        )
    return size


def explain(error: BaseException) -> str:
    """One line for an error, without the links and input dumps of a pydantic error."""
    if not isinstance(error, ValidationError):
        return str(error) or type(error).__name__
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")[:300]
        for fault in error.errors()[:5]
    ).replace("Value error, ", "")
