"""Joins tracks that end to later ones that start from nowhere, over more frames than a window has.

A nucleus does not come from nothing. If one appears where the tissue has carried a lost one, and
the way there lies beside other nuclei, it was hidden by them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from livelineage.acquisition.updates import places
from livelineage.store.overlay import rows_of
from livelineage.tracker.arrays import Floats, Ints
from livelineage.tracker.neighbours import nearest
from livelineage.tracker.results import Nuclei

LONGEST = 30
"""Frames that a bridge may span."""
_NEIGHBOURS = 4  # whose mean move carries a lost nucleus
_MISS, _STRAYING = 2.2, 0.25  # radii by which it may be off: at once, and times the root of the gap
_HIDDEN = 1.5  # mean radii from the nearest nucleus, beyond which it would have been seen
_BRIEF = 2  # frames for which a nucleus may go unseen in the open
_SIZE = 0.45  # logarithm of the ratio of radii beyond which two nuclei are not the same


@dataclass(frozen=True)
class Bridge:
    """The last row of one track, the first of another, and the places between."""

    end: np.void
    start: np.void
    path: Floats


@dataclass
class _Lost:
    """The tracks that ended in one frame, and where the tissue has carried them since."""

    rows: Nuclei
    paths: list[Floats]
    exposure: Floats
    """Sum of their distances from the nearest nucleus."""


def find_bridges(frames: Iterable[Nuclei]) -> list[Bridge]:
    """The best pairs first, each end and start once. Only the ends are kept in memory."""
    lost: list[_Lost] = []
    offers: list[tuple[float, Bridge]] = []
    for before, now in pairwise(frames):
        parents = rows_of(before["id"], now["parent_id"])
        ends = np.delete(before, parents[parents >= 0])
        lost = [*lost[-LONGEST:], _Lost(ends, [places(ends)], np.zeros(len(ends)))]
        if not (linked := parents >= 0).any():
            lost = []
            continue
        radius = np.median(now["radius"])
        radii = np.array([np.median(now["axial_radius"]) or radius, radius, radius])
        origins, centres = places(before)[parents[linked]], places(now)
        moves, points = centres[linked] - origins, np.concatenate([x.paths[-1] for x in lost])
        near = nearest(origins / radii, points / radii, min(_NEIGHBOURS, len(origins)))[1]
        points = points + moves[near].mean(axis=1)
        bare = nearest(centres / radii, points / radii, 1)[0][:, 0]
        misses, found = nearest(centres[~linked] / radii, points / radii, 1)
        starts = now[~linked]
        bounds = np.cumsum([0, *(len(each.rows) for each in lost)])
        for each, own in zip(lost, map(slice, bounds, bounds[1:]), strict=True):
            each.paths.append(points[own])
            offers += _offers(each, misses[own, 0], starts, found[own, 0])
            each.exposure += bare[own]
    bridges, ended, started = [], set(), set()
    for _, bridge in sorted(offers, key=lambda offer: offer[0]):
        if bridge.end["id"] not in ended and bridge.start["id"] not in started:
            ended.add(bridge.end["id"])
            started.add(bridge.start["id"])
            bridges.append(bridge)
    return bridges


def _offers(
    lost: _Lost, misses: Floats, starts: Nuclei, found: Ints
) -> Iterator[tuple[float, Bridge]]:
    gap = len(lost.paths) - 2
    allowed = _MISS + _STRAYING * gap**0.5
    hidden = lost.exposure <= _HIDDEN * gap if gap > _BRIEF else True
    for i in np.flatnonzero((misses < allowed) & hidden):
        end, start = lost.rows[i], starts[found[i]]
        if abs(np.log(start["radius"] / end["radius"])) < _SIZE:
            path = np.array([points[i] for points in lost.paths])
            error = np.array([start[axis] for axis in "zyx"]) - path[-1]
            path += np.linspace(0, 1, len(path))[:, None] * error
            yield misses[i] / allowed + gap / LONGEST, Bridge(end, start, path[1:-1])
