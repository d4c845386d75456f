"""Samples of a frame on a regular grid."""

import math
import zlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from livelineage.store.grid import Floats


@dataclass(frozen=True)
class Volume:
    """Sample (i, j, k) stands for the voxels around `origin + step * (i, j, k)`."""

    data: NDArray[Any]
    origin: Floats
    step: Floats

    @classmethod
    def of(cls, image: NDArray[Any]) -> Self:
        """A whole frame, in 2D or 3D."""
        return cls(image.reshape((1, *image.shape)[-3:]), np.zeros(3), np.ones(3))

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The outer faces, in voxels."""
        low = self.origin - self.step / 2
        return low, low + self.step * self.data.shape

    def thinned(self, spacing: Floats, samples: int, side: int = 4096) -> Self:
        """A view of at most `samples`, and `side` along any axis, as isotropic as may be."""
        strides = -(-np.array(self.data.shape) // side)
        while math.prod(shape := -(-np.array(self.data.shape) // strides)) > samples:
            sizes = np.where(shape > 1, strides * self.step * spacing, np.inf)
            strides += sizes <= 1.05 * sizes.min()
        z, y, x = strides
        return replace(self, data=self.data[::z, ::y, ::x], step=self.step * strides)

    def cut(self, low: Floats, high: Floats) -> Self:
        """The samples that cover a box of voxels; at least one along each axis."""
        last = np.array(self.data.shape) - 1
        first = np.rint((low - self.origin) / self.step).clip(0, last).astype(int)
        stop = np.rint((high - self.origin) / self.step).clip(first, last).astype(int) + 1
        data = self.data[tuple(map(slice, first, stop))]
        return replace(self, data=data, origin=self.origin + first * self.step)

    def projected(self, axis: int) -> Self:
        """The maximum along an axis, as one thick sample."""
        brightest = np.fmax if self.data.dtype.kind == "f" else np.maximum
        (low, high), along = self.bounds, np.arange(3) == axis
        return replace(
            self,
            data=brightest.reduce(self.data, axis, keepdims=True),
            origin=np.where(along, (low + high) / 2, self.origin),
            step=np.where(along, high - low, self.step),
        )


def levels(data: NDArray[Any]) -> tuple[float, float]:
    """The range of grey levels worth showing, which leaves out hot pixels."""
    planes = data.reshape(-1, *(1, 1, *data.squeeze().shape)[-2:])
    stride = math.ceil(math.sqrt(planes[0].size / 2**14))
    some = planes[:: 1 + len(planes) // 32, ::stride, ::stride].astype(np.float32)
    if not (finite := np.isfinite(some)).any():
        return 0.0, 1.0
    sparse = some[finite]
    low = float(np.percentile(sparse[:: 1 + sparse.size // 2**13], 1))
    peaks = np.where(finite, some, low).max(axis=0)  # nuclei may fill little of a volume
    high = float(np.percentile(peaks, 99.95))
    high = high if high > low else float(peaks.max())
    return low, high if high > low else low + max(abs(low), 1)


def to_bytes(data: NDArray[Any], low: float, high: float, gamma: float) -> NDArray[np.uint8]:
    """Map a range of grey levels to 0 to 255, and NaN to 0."""
    scaled = np.subtract(data, low, dtype=np.float32)
    scaled *= 1 / (high - low)
    np.fmax(scaled, 0, out=scaled).clip(max=1, out=scaled)
    scaled **= gamma
    scaled *= 255
    grey: NDArray[np.uint8] = np.rint(scaled, out=scaled).astype(np.uint8)
    return grey


def fingerprint(image: NDArray[Any]) -> int:
    """Tells a frame from others, by a sparse sample of it."""
    return zlib.crc32(image[..., 3::29, 3::31].astype(np.float32).tobytes())
