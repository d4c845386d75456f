"""A run's whole lineage in a few bytes a nucleus, kept current as frames and edits arrive."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.curation.doubts import DOUBT, KINDS, certainty, doubts
from livelineage.store import FrameRecord, Run
from livelineage.store.grid import Grid
from livelineage.store.overlay import Overlay, rows_of

MAX_QUEUE = 1000
"""The most doubts that one call gives."""
Rows = NDArray[np.int32]


@dataclass(frozen=True)
class Links:
    """One final frame."""

    edits: object
    """The changes that it reflects."""
    ids: NDArray[np.int64]
    up: Rows
    """The parent's row in the frame before, or -1."""
    roots: NDArray[np.int64]
    """The id of the earliest ancestor."""
    values: dict[str, NDArray[Any]]
    """`confidence`, the levels in other channels and, if the run has them, `name`."""
    doubts: NDArray[np.void]


class Index:
    """Any thread may use it. Only new frames and those that an edit touches are read."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self._edited, self._automatic = Run(folder), Run(folder, edits=False)
        self._lock = threading.Lock()
        self._frames: list[Links] = []
        self._unsettled = range(0)
        self.built = False
        """Whether the first, long reading is over."""

    def frames(self) -> list[Links]:
        """Every final frame as it is now, indexed by `t`."""
        with self._lock:
            overlay, count = self._edited.overlay(), len(self._automatic.counts())
            frames, grid = self._frames[:count], Grid(self._automatic.info)
            if (unsettled := self._automatic.unsettled()) != self._unsettled:
                del frames[self._unsettled.start if self._unsettled else unsettled.start :]
                self._unsettled = unsettled
            before, moved = None, False
            for t in range(count):
                if t < len(frames) and frames[t].edits == overlay.bearing_on(t):
                    if moved:
                        old = frames[t]
                        frames[t] = replace(old, roots=_roots(frames[t - 1], old.ids, old.up))
                        moved = not np.array_equal(old.roots, frames[t].roots)
                    continue
                if t and (before is None or before.t != t - 1):
                    before = self._read(overlay, t - 1)
                now = self._read(overlay, t)
                links = _links(overlay, before, now, frames[t - 1] if t else None, grid)
                frames[t : t + 1], before, moved = [links], now, True
            self._frames, self.built = frames, True
            return frames

    def queue(self, count: int, kinds: Collection[str] = KINDS) -> NDArray[np.void]:
        """The least confident places that the user has not yet settled, the worst first."""
        frames = self.frames()[: self._unsettled.start if self._unsettled else None]
        found = np.concatenate([np.empty(0, DOUBT), *(each.doubts for each in frames)])
        levels = np.where(np.isin(found["kind"], np.array(kinds, "S")), found["confidence"], 1)
        worst = np.partition(levels, count)[count] if len(levels) > count else 1
        rows = np.flatnonzero((levels <= worst) & (levels < 1))
        return found[rows[np.argsort(levels[rows], kind="stable")][: min(count, MAX_QUEUE)]]

    def _read(self, overlay: Overlay, t: int) -> FrameRecord:
        [frame] = self._automatic.frames(t, t + 1)
        return replace(frame, nuclei=overlay.relinked(t, frame.nuclei))


def _links(
    overlay: Overlay, before: FrameRecord | None, now: FrameRecord, last: Links | None, grid: Grid
) -> Links:
    nuclei = now.nuclei
    ids, names = nuclei["id"].copy(), nuclei.dtype.names or ()
    up = rows_of(last.ids if last else ids[:0], nuclei["parent_id"]).astype(np.int32)
    values = {"confidence": certainty(nuclei).astype(np.float32)}
    values |= {n: nuclei[n].astype(np.float32) for n in names if n.startswith("intensity_")}
    if "name" in names:
        values["name"] = nuclei["name"].copy()
    ended = overlay.ended(now.t - 1)
    found = doubts(before, now, grid, MAX_QUEUE + len(ended))
    found = found[~np.isin(found["id"], ended) | (found["kind"] != b"end")]
    return Links(overlay.bearing_on(now.t), ids, up, _roots(last, ids, up), values, found)


def _roots(last: Links | None, ids: NDArray[np.int64], up: Rows) -> NDArray[np.int64]:
    return np.where(up >= 0, np.append(last.roots, -1)[up], ids) if last else ids
