"""Lays the user's edits over the tracker's frames."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from livelineage.store.edits import MARKS, Change
from livelineage.tracker.results import Nuclei

REMOVALS = ("delete", "background")

_Cuts = list[tuple[int, int, int]]
"""Where tracks are rejoined: an automatic track, the one it now continues or -1, and its id."""
_Changes = tuple[Change, ...]


def rows_of(ids: NDArray[np.int64], wanted: NDArray[np.int64]) -> NDArray[np.intp]:
    """Where each wanted id lies in `ids`, or -1."""
    if not len(ids):
        return np.full(len(wanted), -1)
    order = np.argsort(ids, kind="stable")
    rows = order[np.searchsorted(ids[order], wanted).clip(max=len(ids) - 1)]
    return np.where(ids[rows] == wanted, rows, -1)


def daughters(parents: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which nuclei share their parent, given the parents' ids or rows."""
    _, family, sizes = np.unique(parents, return_inverse=True, return_counts=True)
    shared: NDArray[np.bool_] = (parents >= 0) & (sizes[family] > 1)
    return shared


class Overlay:
    """One revision of the edits.

    An edit changes `track_id` in all later frames of its tracks. That is kept as a renaming of
    automatic tracks, so a frame needs only the edited frames before it, and those only once.
    """

    def __init__(
        self,
        changes: Iterable[Change],
        automatic: Callable[[int], Nuclei | None],
        earlier: "Overlay | None" = None,
    ) -> None:
        by_frame = defaultdict(list)
        for change in changes:
            if change.action not in MARKS:
                by_frame[change.t].append(change)
        self._changes = {t: tuple(each) for t, each in by_frame.items()}
        self._automatic = automatic
        self.reshaped = sorted(
            {
                t + later
                for t, each in by_frame.items()
                for change in each
                if change.action not in ("accept", "end")
                for later in range(1 + (change.action in REMOVALS))
            }
        )
        """The frames whose nuclei or links differ from the tracker's."""
        known = dict(earlier._cuts) if earlier else {}
        keys = map(self.bearing_on, self.reshaped)
        self._cuts: dict[_Changes, _Cuts] = {key: known[key] for key in keys if key in known}

    def bearing_on(self, t: int) -> _Changes:
        """All changes that frame `t` depends on, apart from its `track_id`."""
        return (*self._changes.get(t - 1, ()), Change("end", t, -1), *self._changes.get(t, ()))

    def ended(self, t: int) -> list[int]:
        """The nuclei of a frame that the user confirmed as the last of their tracks."""
        return [change.id for change in self._changes.get(t, ()) if change.action == "end"]

    def applier(self) -> Callable[[int, Nuclei], Nuclei]:
        """A function that edits frames, given in order of time from any start."""
        names: dict[int, int] = {}
        pending = self.reshaped[::-1]

        def apply(t: int, nuclei: Nuclei) -> Nuclei:
            while pending and pending[-1] <= t:
                names.update(
                    {
                        track: first if source < 0 else names.get(source, source)
                        for track, source, first in self._cuts_in(pending.pop())
                    }
                )
            nuclei = self.relinked(t, nuclei)
            if names:
                old, new = (np.fromiter(each, np.int64) for each in (names, names.values()))
                rows = rows_of(old, nuclei["track_id"])
                nuclei["track_id"][rows >= 0] = new[rows[rows >= 0]]
            return nuclei

        return apply

    def relinked(self, t: int, nuclei: Nuclei) -> Nuclei:
        """A frame with its edits, but still with the automatic `track_id`. It may be `nuclei`."""
        changes = self._changes.get(t, ())
        lost = [c.id for c in self._changes.get(t - 1, ()) if c.action in REMOVALS]
        if not changes and not lost:
            return nuclei
        added = [_added(change, nuclei.dtype) for change in changes if change.action == "add"]
        gone = [change.id for change in changes if change.action in REMOVALS]
        if added or gone:
            nuclei = np.concatenate([nuclei, *added])
            nuclei = nuclei[~np.isin(nuclei["id"], gone)]
        rows = rows_of(nuclei["id"], np.array([change.id for change in changes], np.int64))
        for row, change in zip(rows.tolist(), changes, strict=True):
            if row >= 0 and change.action in ("accept", "link", "detach"):
                nuclei["parent_id"][row] = change.parent_id
                sure = change.action != "detach"
                nuclei["confidence"][row] = nuclei["division_confidence"][row] = sure
        orphans = np.isin(nuclei["parent_id"], lost)
        nuclei["parent_id"][orphans], nuclei["confidence"][orphans] = -1, 0
        nuclei["division_confidence"][~daughters(nuclei["parent_id"])] = 0
        return nuclei

    def _cuts_in(self, t: int) -> _Cuts:
        if (key := self.bearing_on(t)) not in self._cuts:
            now, before = self._automatic(t), self._automatic(t - 1)
            if now is None:
                return []
            now = self.relinked(t, now)
            before = now[:0] if before is None else self.relinked(t - 1, before)
            parents = rows_of(before["id"], now["parent_id"])
            sources = np.append(before["track_id"], -1)[np.where(daughters(parents), -1, parents)]
            cut = now["track_id"] != np.where(sources < 0, now["id"], sources)
            columns = now["track_id"][cut].tolist(), sources[cut].tolist(), now["id"][cut].tolist()
            self._cuts[key] = list(zip(*columns, strict=True))
        return self._cuts[key]


def _added(change: Change, dtype: np.dtype[np.void]) -> Nuclei:
    row = np.zeros(1, dtype)
    fields = json.loads(change.nucleus or "{}")
    for name in dtype.names or ():
        if name in fields:
            row[name] = fields[name]
        elif name.startswith("intensity"):
            row[name] = np.nan
    row["id"], row["track_id"], row["t"], row["parent_id"] = change.id, change.id, change.t, -1
    return row
