"""Chooses as much of the lineage as a page can draw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from livelineage.curation.index import Links, Rows
from livelineage.page.wire import Answer, as_arrays

MAX_NUCLEI = 100_000
MAX_LINEAGES = 96
_Nucleus = tuple[int, int]  # its frame and row


def tree(frames: Sequence[Links], t: int, nucleus: int | None, value: str, alone: bool) -> Answer:
    """The lineage of one nucleus and, unless `alone`, the largest others; parents come first."""
    sizes = _sizes(frames)
    roots = [np.flatnonzero(each.up < 0) for each in frames]
    total = sum(map(len, roots))
    if not total:
        return as_arrays({"lineages": 0, "shown": 0, "cut": False, "names": []}, {})
    times, rows = np.repeat(np.arange(len(frames)), list(map(len, roots))), np.concatenate(roots)
    weights = np.concatenate([size[each] for size, each in zip(sizes, roots, strict=True)])
    order = np.argsort(-weights, kind="stable")[:MAX_LINEAGES]
    largest: list[_Nucleus] = list(zip(times[order].tolist(), rows[order].tolist(), strict=True))
    found = np.flatnonzero(frames[t].ids == nucleus if t < len(frames) else False)
    path = _path(frames, sizes, (t, int(found[0])) if len(found) else largest[0])

    # Below a whole nucleus everything is shown. On the path, it starts where the budget allows.
    whole = [each for each in path if sizes[each[0]][each[1]] <= MAX_NUCLEI][-1:]
    room, cut = MAX_NUCLEI - sizes[path[-1][0]][path[-1][1]], whole != path[-1:]
    for root in [] if alone and len(found) else largest:
        if root != path[-1] and (size := sizes[root[0]][root[1]]) <= room:
            whole.append(root)
            room -= size
    parts, names, first = [], [], 0
    below, slots = np.zeros(1, bool), np.full(1, -1, np.int32)
    on_path = dict(path)
    for time, links in enumerate(frames):
        below = np.append(below[links.up], False)
        below[[row for start, row in whole if start == time]] = True
        kept = np.flatnonzero(below)
        if time in on_path:
            kept = np.union1d(kept, [on_path[time]])
        up, slots = slots[links.up[kept]], np.full(len(below), -1, np.int32)
        slots[kept] = first + np.arange(len(kept))
        first += len(kept)
        levels = links.values.get(value, links.values["confidence"])[kept]
        parts.append((links.ids[kept], np.full(len(kept), time), up, links.roots[kept], levels))
        if "name" in links.values:
            names += links.values["name"][kept].astype(str).tolist()
    types = {"id": "f8", "t": "i4", "up": "i4", "lineage": "i4", "value": "f4"}
    columns = zip(types.items(), zip(*parts, strict=True), strict=True)
    arrays = {name: np.concatenate(each).astype(kind) for (name, kind), each in columns}
    return as_arrays({"lineages": total, "shown": len(whole), "cut": cut, "names": names}, arrays)


def _sizes(frames: Sequence[Links]) -> list[Rows]:
    """For each nucleus, itself and its descendants."""
    sizes: list[Rows] = []
    later: NDArray[np.int32] = np.zeros(0, np.int32)
    for links in reversed(frames):
        below = np.bincount(later + 1, sizes[-1] if sizes else None, len(links.ids) + 1)[1:]
        sizes.append(1 + below.astype(np.int32))
        later = links.up
    return sizes[::-1]


def _path(frames: Sequence[Links], sizes: Sequence[Rows], focus: _Nucleus) -> list[_Nucleus]:
    """Up to the root from the focus, or from a descendant whose lineage is small enough."""
    t, row = focus
    while sizes[t][row] > MAX_NUCLEI:
        t, row = t + 1, int(np.argmax(sizes[t + 1] * (frames[t + 1].up == row)))
    path = [(t, row)]
    while (row := int(frames[t].up[row])) >= 0:
        t -= 1
        path.append((t, row))
    return path
