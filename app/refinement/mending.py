"""Builds the bridges into a run that `refine` has just made."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from livelineage.classifiers.preset import Preset
from livelineage.refinement.bridges import Bridge, find_bridges
from livelineage.store import FrameRecord, Run
from livelineage.store.grid import Grid
from livelineage.store.overlay import daughters, rows_of
from livelineage.store.writer import rewrite_nuclei
from livelineage.tracker.results import Nuclei

_CONFIDENCE = 0.5  # so that the curation queue shows each bridge


def mend(run: Run, preset: Preset | None) -> int:
    """Add the bridges, name the cells again, and return how many tracks were joined."""
    if not (bridges := find_bridges(frame.nuclei for frame in run.frames())):
        return 0
    timeline, grid = run.timeline(), Grid(run.info)
    first_id = 1 + max(frame.nuclei["id"].max(initial=0) for frame in run.frames())
    added, parents = _rows(bridges, timeline, grid, int(first_id))

    def change(frames: Iterable[Nuclei]) -> Iterator[Nuclei]:
        frames = _joined(frames, added, parents)
        if atlas := preset and preset.part("atlas"):
            from livelineage.naming import Namer, named

            return named(frames, [frame.time_s for frame in timeline], Namer(atlas))
        return frames

    rewrite_nuclei(run.folder, change)
    return len(bridges)


def _rows(
    bridges: Sequence[Bridge], timeline: Sequence[FrameRecord], grid: Grid, next_id: int
) -> tuple[dict[int, list[Nuclei]], dict[int, dict[int, int]]]:
    """For each frame, its new rows and the new parents of its old ones."""
    added: dict[int, list[Nuclei]] = defaultdict(list)
    parents: dict[int, dict[int, int]] = defaultdict(dict)
    for bridge in bridges:
        parent = int(bridge.end["id"])
        for t, place in enumerate(bridge.path, int(bridge.end["t"]) + 1):
            row = np.array([bridge.end])
            row[["id", "parent_id", "t", "z", "y", "x"]] = (next_id, parent, t, *place)
            row[["z_voxel", "y_voxel", "x_voxel"]] = (*grid.voxels(place, timeline[t].offset_um),)
            row[["interpolated", "confidence", "division_confidence"]] = True, _CONFIDENCE, 0
            for name in row.dtype.names or ():
                if name.startswith("intensity_"):
                    row[name] = np.nan
            added[t].append(row)
            parent, next_id = next_id, next_id + 1
        parents[int(bridge.start["t"])][int(bridge.start["id"])] = parent
    return added, parents


def _joined(
    frames: Iterable[Nuclei], added: dict[int, list[Nuclei]], parents: dict[int, dict[int, int]]
) -> Iterator[Nuclei]:
    ids = tracks = np.zeros(0, np.int64)
    for t, stored in enumerate(frames):
        nuclei = np.concatenate([stored, *added[t]])
        rows = rows_of(nuclei["id"], np.fromiter(parents[t], np.int64))
        nuclei["parent_id"][rows] = list(parents[t].values())
        nuclei["confidence"][rows] = _CONFIDENCE
        sources = np.where(daughters(nuclei["parent_id"]), -1, rows_of(ids, nuclei["parent_id"]))
        nuclei["track_id"] = np.where(sources < 0, nuclei["id"], np.append(tracks, 0)[sources])
        ids, tracks = nuclei["id"], nuclei["track_id"]
        yield nuclei
