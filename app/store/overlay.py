"""Lays the user's edits over the tracker's frames."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livelineage.store.edits import MARKS, Change
from livelineage.tracker.results import Nuclei

REMOVALS = ("delete", "background")


class Effect(NamedTuple):
    """What edits do to one frame."""

    cuts: list[tuple[int, int, int]]
    """Where tracks are rejoined: an automatic track, the one it now continues or -1, and its id."""
    gains: NDArray[np.int64]
    """In the numbers of nuclei, links and divisions."""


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
        known = dict(earlier._effects) if earlier else {}
        keys = map(self.bearing_on, self.reshaped)
        self._effects: dict[tuple[Change, ...], Effect] = {
            key: known[key] for key in keys if key in known
        }

    def bearing_on(self, t: int) -> tuple[Change, ...]:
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
                        for track, source, first in self.effect(pending.pop()).cuts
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
        changes, lost = self._changes.get(t, ()), self._lost(t - 1)
        if not changes and not lost:
            return nuclei
        if added := [_added(change, nuclei.dtype) for change in changes if change.action == "add"]:
            nuclei = np.concatenate([nuclei, *added])
        if gone := self._lost(t):
            nuclei = nuclei.compress(~np.isin(nuclei["id"], gone))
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

    def _lost(self, t: int) -> list[int]:
        return [change.id for change in self._changes.get(t, ()) if change.action in REMOVALS]

    def effect(self, t: int) -> Effect:
        """What the edits do to a frame, worked out from just the families that they touch."""
        if (key := self.bearing_on(t)) in self._effects:
            return self._effects[key]
        if (nuclei := self._automatic(t)) is None:
            return Effect([], np.zeros(3, int))
        changes, parents = self._changes.get(t, ()), nuclei["parent_id"]
        named = np.isin(nuclei["id"], [change.id for change in changes])
        heads = [*parents[named], *(change.parent_id for change in changes), *self._lost(t - 1)]
        old = nuclei[named | (np.isin(parents, heads) & (parents >= 0))]
        now = self.relinked(t, old.copy())
        # A track goes on from an only child's parent. An added nucleus is a track of its own.
        sources = np.where(daughters(now["parent_id"]), -1, now["parent_id"])
        if (sources >= 0).any() and (before := self._automatic(t - 1)) is not None:
            rows = rows_of(before["id"], sources)
            sources[rows >= 0] = before["track_id"][rows[rows >= 0]]
        cut = now["track_id"] != np.where(sources < 0, now["id"], sources)
        columns = now["track_id"][cut].tolist(), sources[cut].tolist(), now["id"][cut].tolist()
        effect = Effect(list(zip(*columns, strict=True)), _counts(now) - _counts(old))
        return self._effects.setdefault(key, effect)


def _counts(nuclei: Nuclei) -> NDArray[np.int64]:
    parents = nuclei["parent_id"]
    return np.array([len(parents), (parents >= 0).sum(), daughters(parents).sum() // 2])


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
