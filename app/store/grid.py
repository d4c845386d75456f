"""Where the specimen's coordinates lie in a run's images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import StreamInfo
from livelineage.store.schema import RunInfo

Floats = NDArray[np.float64]


def radii(nuclei: NDArray[np.void]) -> Floats:
    """Each nucleus's radius along z, y and x, as three columns."""
    return np.column_stack([nuclei["axial_radius"], nuclei["radius"], nuclei["radius"]])


class Grid:
    """The voxels of a run's frames as they were taken, so a skewed stack stays skewed."""

    def __init__(self, info: RunInfo) -> None:
        stream = StreamInfo.model_validate(info.model_dump(include={"voxel_size", "affine"}))
        self._matrix = stream.matrix
        self.shape = (1, 1, 1, *(info.shape or ()))[-3:]
        """Planes, rows and columns."""
        self._moves = np.array([self.shape[0] > 1, 1, 1])
        self.spacing: Floats = np.linalg.norm(self._matrix, axis=0)
        """The length of a step from plane to plane, row to row and column to column."""

    def voxels(self, places: Floats, offset_um: Sequence[float]) -> Floats:
        """From rows of z, y, x to plane, row and column in the frame with this offset."""
        voxels: Floats = (places - self._moves * offset_um) @ np.linalg.inv(self._matrix).T
        return voxels

    def places(self, voxels: Floats, offset_um: Sequence[float]) -> Floats:
        """The inverse of `voxels`."""
        places: Floats = voxels @ self._matrix.T + self._moves * offset_um
        return places

    def holds(self, voxels: Floats, margins: Floats | float = 0.0) -> NDArray[np.bool_]:
        """Which rows of voxel coordinates lie in the image, at least `margins` from its faces."""
        room = (np.array(self.shape) - abs(2 * voxels + 1 - self.shape)) / 2
        inside: NDArray[np.bool_] = np.all(room >= margins * self._moves, axis=1)
        return inside
