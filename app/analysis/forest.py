"""A whole lineage as columns, in which a parent is a row number."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.updates import places
from livelineage.errors import RunError
from livelineage.store import Run
from livelineage.store.overlay import rows_of
from livelineage.tracker.results import NUCLEUS

Rows = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Values = NDArray[np.floating[Any]]
MAX_FRAME = 10_000_000
_T = TypeVar("_T", bound=np.generic)


@dataclass(frozen=True)
class Forest:
    """Nuclei in order of time. It takes about 50 bytes for each."""

    ids: Rows
    parents: Rows
    """The row of the same cell or its mother in an earlier frame, or -1."""
    t: Rows
    centres: Values
    radii: Values
    """Of the sphere of equal volume; NaN if unknown."""
    times: Values
    """Of each frame from 0 on: seconds if known, or else the frame's number."""
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: NDArray[np.void], columns: Sequence[str] = ()) -> "Forest":
        """Index rows that have `id`, `parent_id`, `t`, `z`, `y` and `x`, in any order."""
        if (np.diff(table["t"]) < 0).any():
            table = table[np.argsort(table["t"], kind="stable")]
        if np.abs(table["t"]).max(initial=0) > MAX_FRAME:
            raise RunError(f"t goes beyond {MAX_FRAME:,}, but it must count frames")
        ids, t = table["id"].astype(np.int64), table["t"].astype(np.int32)
        return cls(
            ids,
            rows_of(ids, table["parent_id"]).astype(np.int32),
            t,
            places(table).astype(np.float32),
            _radii(table),
            np.arange(t.max(initial=-1) + 1.0),
            _pick(table, columns),
        )

    @classmethod
    def read(cls, run: Run, columns: Sequence[str] = ()) -> "Forest":
        """The final frames of a run, with those of the named columns that it has."""
        parts: dict[str, list[NDArray[Any]]] = {}
        times, before, count = [], np.empty(0, np.int64), 0

        def add(nuclei: NDArray[np.void]) -> None:
            nonlocal before, count
            now, up = nuclei["id"].copy(), rows_of(before, nuclei["parent_id"]).astype(np.int32)
            for name, values in {
                "ids": now,
                "parents": np.where(up >= 0, up + count - len(before), up),
                "t": nuclei["t"].astype(np.int32),
                "centres": places(nuclei).astype(np.float32),
                "radii": _radii(nuclei),
                **_pick(nuclei, columns),
            }.items():
                parts.setdefault(name, []).append(values)
            before, count = now, count + len(now)

        for frame in run.frames():
            add(frame.nuclei)
            times.append(frame.t if frame.time_s is None else frame.time_s)
        if not times:
            add(np.empty(0, NUCLEUS))
        whole = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        own = {name: whole.pop(name) for name in ("ids", "parents", "t", "centres", "radii")}
        return cls(**own, times=np.array(times, float), columns=whole)

    def __len__(self) -> int:
        return len(self.t)

    def between(self, first: int, last: int) -> "Forest":
        """The frames from `first` to `last`, both included."""
        start, stop = np.searchsorted(self.t, np.array([first, last + 1], self.t.dtype)).tolist()
        rows = slice(start, stop)
        return Forest(
            self.ids[rows],
            (self.parents[rows] - start).clip(-1) if start else self.parents[rows],
            self.t[rows],
            self.centres[rows],
            self.radii[rows],
            self.times[: last + 1],
            {name: values[rows] for name, values in self.columns.items()},
        )

    def only(self, keep: Flags) -> "Forest":
        """Some of the nuclei, each linked to its nearest ancestor among them."""
        if keep.all():
            return self
        numbers = np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, -1)
        return Forest(
            self.ids[keep],
            at(self.inherit(numbers), self.parents[keep]),
            self.t[keep],
            self.centres[keep],
            self.radii[keep],
            self.times,
            {name: values[keep] for name, values in self.columns.items()},
        )

    @cached_property
    def frames(self) -> dict[int, slice]:
        """The rows of each frame that has any."""
        bounds = [0, *(np.flatnonzero(np.diff(self.t)) + 1).tolist(), len(self)]
        return {int(self.t[a]): slice(a, b) for a, b in pairwise(bounds) if a < b}

    @cached_property
    def children(self) -> Rows:
        """How many children each nucleus has."""
        return np.bincount(self.parents + 1, minlength=len(self) + 1)[1:].astype(np.int16)

    @cached_property
    def daughters(self) -> Flags:
        """Whether each nucleus has just come of a division."""
        return (self.parents >= 0) & (self.children[self.parents] > 1)

    @cached_property
    def firsts(self) -> Rows:
        """The first row of each unbranched track."""
        return np.flatnonzero((self.parents < 0) | self.daughters)

    @cached_property
    def tracks(self) -> Rows:
        """Each nucleus's track, as an index into `firsts`."""
        numbers = np.full(len(self), -1, np.int32)
        numbers[self.firsts] = np.arange(len(self.firsts))
        return self.inherit(numbers)

    @cached_property
    def lasts(self) -> Rows:
        """The last row of each track."""
        ends = np.flatnonzero(self.children != 1)
        return ends[np.argsort(self.tracks[ends])]

    def inherit(self, values: Rows) -> Rows:
        """Replace each -1 with the value of the nearest ancestor that has one."""
        values = values.copy()
        for rows in self.frames.values():
            up = self.parents[rows]
            values[rows] = np.where((values[rows] < 0) & (up >= 0), values[up], values[rows])
        return values


def at(values: NDArray[_T], rows: Rows, otherwise: float = -1) -> NDArray[_T]:
    """`values[rows]`, with `otherwise` where the row is -1."""
    picked: NDArray[_T] = np.append(values, np.array(otherwise, values.dtype))[rows]
    return picked


def _radii(table: NDArray[np.void]) -> Values:
    names = table.dtype.names or ()
    radii = table["radius"] if "radius" in names else np.full(len(table), np.nan)
    if "axial_radius" in names:
        axial = table["axial_radius"]
        radii = np.where(axial > 0, np.cbrt(radii**2 * axial), radii)
    return radii.astype(np.float32)


def _pick(table: NDArray[np.void], columns: Sequence[str]) -> dict[str, NDArray[Any]]:
    picked = {name: table[name] for name in columns if name in (table.dtype.names or ())}
    return {
        name: values.astype(np.float32 if values.dtype.kind == "f" else values.dtype)
        for name, values in picked.items()
    }
