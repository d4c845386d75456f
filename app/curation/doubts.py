"""The places in a frame that are worth a look."""

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.updates import places
from livelineage.store import FrameRecord
from livelineage.store.grid import Grid, radii
from livelineage.store.overlay import daughters
from livelineage.tracker.results import Nuclei

DOUBT = np.dtype([("kind", "S8"), ("t", np.int64), ("id", np.int64), ("confidence", np.float64)])
KINDS = ("link", "division", "start", "end")
END_CONFIDENCE = 0.5
"""The tracker gives no probability that a track ends, and few cells vanish in mid-image."""


def certainty(nuclei: Nuclei) -> NDArray[np.float64]:
    """The confidence in each nucleus's link or, if that is lower, in the division it comes from."""
    link, division = nuclei["confidence"], nuclei["division_confidence"]
    return np.where(division > 0, np.minimum(link, division), link)


def doubts(before: FrameRecord | None, now: FrameRecord, grid: Grid, most: int) -> NDArray[np.void]:
    """The step from one frame to the next: up to `most` doubts of each kind, the worst first."""
    nuclei = now.nuclei
    levels, parents = certainty(nuclei), nuclei["parent_id"]
    born = daughters(parents)
    sisters = np.flatnonzero(born)[np.argsort(levels[born], kind="stable")]
    chosen = {
        "link": np.flatnonzero((parents >= 0) & ~born),
        "division": sisters[np.unique(parents[sisters], return_index=True)[1]],
        "start": np.flatnonzero(parents < 0),
    }
    parts = [
        _least(kind, now.t, nuclei["id"][rows], levels[rows], most) for kind, rows in chosen.items()
    ]
    if before is not None:
        last = before.nuclei[~np.isin(before.nuclei["id"], parents)]
        inner = grid.holds(grid.voxels(places(last), now.offset_um), radii(last) / grid.spacing)
        ids = last["id"][inner]
        parts.append(_least("end", before.t, ids, np.full(len(ids), END_CONFIDENCE), most))
    found = np.concatenate(parts)
    return found[np.argsort(found["confidence"], kind="stable")]


def _least(
    kind: str, t: int, ids: NDArray[np.int64], levels: NDArray[np.float64], most: int
) -> NDArray[np.void]:
    rows = np.argpartition(levels, most)[:most] if len(levels) > most else np.arange(len(levels))
    rows = rows[levels[rows] < 1]
    found = np.empty(len(rows), DOUBT)
    found["kind"], found["t"], found["id"], found["confidence"] = kind, t, ids[rows], levels[rows]
    return found
