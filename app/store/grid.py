"""Where the specimen's coordinates lie in a run's images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import StreamInfo
from livelineage.store.schema import RunInfo

Floats = NDArray[np.float64]


class Grid:
    """The voxels of a run's frames as they were taken, so a skewed stack stays skewed."""

    def __init__(self, info: RunInfo) -> None:
        stream = StreamInfo.model_validate(info.model_dump(include={"voxel_size", "affine"}))
        self._matrix = stream.matrix
        self._moves = np.array([info.shape is None or (1, *info.shape)[-3] > 1, 1, 1])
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
