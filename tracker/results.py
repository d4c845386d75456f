"""What the tracker returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NUCLEUS = np.dtype(
    [
        ("id", np.int64),  # unique in the run; a provisional nucleus keeps it when final
        ("parent_id", np.int64),  # the same cell or its mother one frame earlier, or -1
        ("t", np.int64),
        ("z", np.float64),  # micrometres from the first frame's first voxel, stage moves taken out
        ("y", np.float64),
        ("x", np.float64),
        ("track_id", np.int64),  # id of the first nucleus of the unbranched track
        ("confidence", np.float64),  # probability that parent_id is right
        ("z_voxel", np.float64),  # in this frame's own image
        ("y_voxel", np.float64),
        ("x_voxel", np.float64),
        ("radius", np.float64),  # micrometres, in the image plane
        ("axial_radius", np.float64),  # micrometres along z; 0 in 2D
        ("intensity", np.float64),  # mean grey level above the nucleus's rim
        ("interpolated", np.bool_),  # not seen: this row bridges a gap
        ("division_confidence", np.float64),  # on both daughters' first rows; otherwise 0
        ("divides_soon", np.float64),  # probability of condensing, or of dividing within 3 frames
    ]
)

Nuclei = NDArray[np.void]
"""A structured array of `NUCLEUS` rows."""


@dataclass(frozen=True)
class Estimates:
    """What the tracker measured and did in one frame."""

    background: float
    """Grey level of the darkest background."""
    noise: float
    """Standard deviation of the background, in grey levels."""
    tau: float
    """Persistence threshold, in units of the filtered image."""
    radius_um: float
    """Typical nuclear radius in the image plane; 0 until a nucleus has been seen."""
    axial_radius_um: float
    """Typical nuclear radius along z; 0 in 2D."""
    signal_to_noise: float
    """The typical nucleus's peak over the noise, after filtering."""
    supervoxels: int
    fit_iterations: int
    fit_deaths: int
    """Gaussians that the first fit left without a supervoxel."""
    flow_used: bool
    background_removed: int
    """Nuclei that the background classifier marked."""
    corrections: int
    """Provisional nuclei that were withdrawn or got another parent."""


@dataclass(frozen=True)
class FinalFrame:
    """A frame that has left the lag window and will not change."""

    t: int
    nuclei: Nuclei
    channels: NDArray[np.float64]
    """A row for each nucleus: its grey level above the local background in each other channel."""
    draw: Callable[[], NDArray[np.uint32]] | None = None

    @property
    def labels(self) -> NDArray[np.uint32] | None:
        """With `masks`, an image of the frame's shape: 1 + the row in `nuclei`, or 0.

        It is drawn anew each time, so that frames take little memory.
        """
        return self.draw() if self.draw else None


@dataclass(frozen=True)
class FrameResult:
    """The outcome of tracking one frame."""

    t: int
    nuclei: Nuclei
    """This frame's provisional nuclei."""
    channels: NDArray[np.float64]
    """As in `FinalFrame`."""
    final: tuple[FinalFrame, ...]
    """Frames that became final, oldest first."""
    revised: Nuclei
    """Rows of earlier provisional frames that are new, or have another parent or sister."""
    withdrawn: NDArray[np.int64]
    """Ids of provisional nuclei that are no longer believed."""
    estimates: Estimates
