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
        if self.data.size <= samples and max(self.data.shape) <= side:
            return self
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
        if self.data.shape[axis] == 1:
            return self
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
    sparse = some[np.isfinite(some)] if data.dtype.kind == "f" else some.ravel()
    if not len(sparse):
        return 0.0, 1.0
    low = _rank(sparse[:: 1 + sparse.size // 2**13], 0.01)
    if len(sparse) < some.size:
        some = np.nan_to_num(some, nan=low, posinf=low, neginf=low)
    peaks = some.max(axis=0) if len(some) > 1 else some  # nuclei may fill little of a volume
    high = _rank(peaks, 0.9995)
    high = high if high > low else float(peaks.max())
    return low, high if high > low else low + max(abs(low), 1)


def _rank(values: NDArray[Any], share: float) -> float:
    place = round(share * (values.size - 1))
    return float(np.partition(values, place, axis=None)[place])


def to_bytes(data: NDArray[Any], low: float, high: float, gamma: float) -> NDArray[np.uint8]:
    """Map a range of grey levels to 0 to 255, and NaN to 0."""
    scaled = np.subtract(data, low, dtype=np.float32)
    if data.dtype.kind == "f":
        np.fmax(scaled, 0, out=scaled)
    scaled.clip(0, high - low, out=scaled)
    scaled **= gamma
    grey = np.empty(data.shape, np.uint8)
    np.multiply(scaled, 255.9 / (high - low) ** gamma, out=grey, casting="unsafe")
    return grey


def fingerprint(image: NDArray[Any]) -> int:
    """Tells a frame from others, by a sparse sample of it."""
    return zlib.crc32(image[..., 3::29, 3::31].astype(np.float32).tobytes())
