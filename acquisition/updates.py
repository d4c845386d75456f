"""What subscribers learn after each frame. `docs/subscription.md` describes the fields."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.stream import Offset

Table = NDArray[np.void]
EVENT = np.dtype(
    [
        ("kind", "U8"),  # division, death or exit
        ("id", np.int64),  # the mother, or the last nucleus of the track
        ("track_id", np.int64),
        ("t", np.int64),  # the first frame without it
        ("z", np.float64),
        ("y", np.float64),
        ("x", np.float64),
        ("confidence", np.float64),
        ("withdrawn", np.bool_),
        ("name", "U16"),  # of that nucleus; empty if it has none
        ("name_confidence", np.float64),
    ]
)


def places(rows: Table) -> NDArray[np.float64]:
    """The z, y and x of nuclei or events, as three columns."""
    return np.array([rows["z"], rows["y"], rows["x"]]).T.copy()


@dataclass(frozen=True)
class Snapshot:
    """One frame's results, provisional or final."""

    t: int
    time_s: float | None
    interval_s: float | None
    """Since the frame before."""
    shape: tuple[int, ...]
    offset_um: Offset
    drift_um: Offset
    """How far the specimen has moved within the image since the first frame."""
    nuclei: Table
    moves: NDArray[np.float64]
    """Each nucleus's z, y, x less its parent's; NaN without one."""
    events: Table


@dataclass(frozen=True)
class Update:
    """The news that one tracked frame brings, or the end of the run."""

    index: int
    provisional: Snapshot | None
    """None in the last update of a run."""
    predicted: Table
    """The provisional nuclei, one more `interval_s` ahead."""
    revised: Table
    withdrawn: NDArray[np.int64]
    final: tuple[Snapshot, ...]
