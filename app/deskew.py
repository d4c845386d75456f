"""Gives a skewed stack the orthogonal axes that the tracker needs."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import Image, check_frame_size

Floats = NDArray[np.float64]


class Deskew:
    """Slides each plane by whole pixels, so that no noise is smoothed, into an upright volume.

    The upright volume keeps the camera's rows and columns, and its z is normal to the planes.
    """

    def __init__(self, affine: Floats, shape: tuple[int, ...]) -> None:
        if len(shape) != 3:
            raise ValueError(f"a stream with an affine has stacks, not images of shape {shape}")
        # With the columns reversed, QR gives axes along the columns, the rows and their normal.
        axes, steps = np.linalg.qr(affine[:, ::-1])
        signs = np.sign(np.diag(steps))
        self.axes: Floats = (axes * signs)[:, ::-1]
        """Its columns are the upright volume's axes in the specimen."""
        steps = (steps * signs[:, None])[::-1, ::-1]
        self.voxel_size: tuple[float, ...] = tuple(np.diag(steps).tolist())
        slides = np.outer(np.arange(shape[0]), steps[1:, 0] / self.voxel_size[1:])
        self._before = np.rint(slides - slides.min(axis=0)).astype(int)
        self._after = self._before.max(axis=0) - self._before
        self._origin = np.array([0, *(self._before - slides).mean(axis=0)]) * self.voxel_size
        self._shape = shape
        self._upright_shape = (shape[0], *(shape[1:] + self._before.max(axis=0)).tolist())

    def __call__(self, stack: Image, fill: Literal["symmetric", "constant"] = "symmetric") -> Image:
        """The upright volume. Mirrored padding has the stack's own noise and makes no edges."""
        if stack.shape != self._shape:
            raise ValueError(f"its shape is {stack.shape}, but the run began with {self._shape}")
        check_frame_size(self._upright_shape, stack.dtype)
        volume = np.empty(self._upright_shape, stack.dtype)
        for z, margins in enumerate(np.stack([self._before, self._after], axis=2)):
            volume[z] = np.pad(stack[z], margins, fill)
        return volume

    def skewed(self, volume: Image) -> Image:
        """The stack that an upright volume would be made of."""
        _, rows, columns = self._shape
        planes = zip(volume, self._before.tolist(), strict=True)
        return np.stack([plane[y : y + rows, x : x + columns] for plane, (y, x) in planes])

    def upright(self, points: Floats) -> Floats:
        """From the specimen's z, y, x to micrometres in the upright volume."""
        moved: Floats = points @ self.axes + self._origin
        return moved

    def specimen(self, points: Floats) -> Floats:
        """The inverse of `upright`."""
        moved: Floats = (points - self._origin) @ self.axes.T
        return moved
