"""What happened between two frames: moves, divisions and the ends of tracks."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.updates import EVENT, places
from livelineage.tracker.results import Nuclei

Floats = NDArray[np.float64]


def amended(nuclei: Nuclei, t: int, revised: Nuclei, withdrawn: NDArray[np.int64]) -> Nuclei:
    """The nuclei of an earlier provisional frame, with a result's revisions and withdrawals."""
    if not len(revised) and not len(withdrawn):
        return nuclei
    gone = np.isin(nuclei["id"], np.concatenate([withdrawn, revised["id"]]))
    anew = revised[revised["t"] == t]
    return np.concatenate([nuclei[~gone], anew]) if len(anew) or gone.any() else nuclei


class Transition:
    """The links from one frame's nuclei to the next one's."""

    def __init__(self, before: Nuclei, after: Nuclei) -> None:
        self._before, self._after = before, after
        order = np.argsort(before["id"], kind="stable")
        ids, wanted = before["id"][order], after["parent_id"]
        slots = np.searchsorted(ids, wanted)
        self._linked = np.searchsorted(ids, wanted, "right") > slots
        self._parents = order[slots[self._linked]]
        self.moves = np.full((len(after), 3), np.nan)
        self.moves[self._linked] = places(after)[self._linked] - places(before)[self._parents]

    def joins(self, before: Nuclei, after: Nuclei) -> bool:
        """Whether it was made of these very tables."""
        return before is self._before and after is self._after

    @cached_property
    def shift(self) -> Floats:
        """The specimen's move: that of its nuclei, which holds even if it overfills the image."""
        shift: Floats = np.zeros(3)
        if self._linked.any():
            shift = self.moves[self._linked].mean(axis=0)
        elif len(self._before) and len(self._after):
            shift = places(self._after).mean(axis=0) - places(self._before).mean(axis=0)
        return shift

    def events(self, shape: tuple[int, ...], spacing: Floats) -> NDArray[np.void]:
        """The divisions, deaths and exits, in images of this shape and spacing along 3 axes."""
        before, size = self._before, len(self._before)
        children = np.bincount(self._parents, minlength=size)
        if (children == 1).all():
            return np.zeros(0, EVENT)
        sure = np.bincount(self._parents, self._after["division_confidence"][self._linked], size)
        rows, children, sure = (each[children != 1] for each in (before, children, sure))

        last = np.array((1, *shape)[-3:]) - 1
        voxels = np.column_stack([rows[f"{axis}_voxel"] for axis in "zyx"])
        margins = (np.minimum(voxels, last - voxels) * spacing)[:, last > 0]
        at_edge = (margins < rows["radius"][:, None]).any(axis=1)

        events = np.zeros(len(rows), EVENT)
        for name in ("id", "track_id", "z", "y", "x", "name", "name_confidence"):
            if name in (rows.dtype.names or ()):
                events[name] = rows[name]
        events["t"] = rows["t"] + 1
        events["kind"] = np.select([children > 1, at_edge], ["division", "exit"], "death")
        events["confidence"] = np.where(children, sure / children.clip(1), rows["confidence"])
        return events
