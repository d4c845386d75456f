"""AceTree's `CD*.csv`: the reporter's level in each named cell at each time point."""

import csv
from itertools import pairwise
from pathlib import Path

import numpy as np

from livelineage import sulston
from livelineage.acquisition.stream import intensity_column
from livelineage.acquisition.updates import places
from livelineage.errors import RunError
from livelineage.export.job import Job
from livelineage.expression import Losses
from livelineage.store.grid import Grid
from livelineage.store.overlay import daughters, rows_of
from livelineage.tracker.results import Nuclei

_FARTHEST = 3.0  # radii that a link may span and still pass a name back
_HEADER = "cellTime,cell,time,none,global,local,blot,cross,z,x,y,size,gweight"


def write_expression(job: Job, file: Path) -> None:
    """The reporter is the first of the other channels. Any more get a `blot` column each."""
    if "name" not in (job.dtype.names or ()):
        raise RunError(f"{job.run.folder} has no names; track it with --preset c-elegans")
    frames, channels = [frame.nuclei.copy() for frame in job.frames()], job.info.channels
    for after, before in pairwise(frames[::-1]):
        name_ancestors(before, after)
    losses, pixel = Losses.of(frames), Grid(job.info).spacing[2]
    rows = []
    for nuclei in frames:
        levels = [losses.expression(nuclei, name) for name in channels]
        raw = nuclei[intensity_column(channels[0])] if channels else np.full(len(nuclei), np.nan)
        blot, *others = levels or [raw]
        numbers = np.column_stack(
            [
                *(raw, raw, raw, blot, raw),
                (nuclei["z_voxel"] + 1).round(1),
                *np.rint([nuclei["x_voxel"], nuclei["y_voxel"], 2 * nuclei["radius"] / pixel]),
                nuclei["intensity"],
                *others,
            ]
        )
        for (name, t), values in zip(nuclei[["name", "t"]].tolist(), numbers.tolist(), strict=True):
            if sulston.canonical(name):
                rows.append((name, t + 1, ["" if v != v else f"{v:.6g}" for v in values]))
    if job.count and not rows:
        raise RunError(f"no nucleus of {job.run.folder} has a name: the founders were not found")
    with file.open("x", encoding="utf-8", newline="") as sink:
        table = csv.writer(sink, lineterminator="\n")
        table.writerow([*_HEADER.split(","), *(f"blot_{name}" for name in channels[1:])])
        table.writerows([f"{name}:{t}", name, t, *values] for name, t, values in sorted(rows))
    if not channels:
        job.notes.append("The run has no other channel, so the columns of expression are empty.")
    if unnamed := job.count - len(rows):
        job.notes.append(f"{unnamed} nuclei have no name, and were left out.")
    job.count = len(rows)


def name_ancestors(before: Nuclei, after: Nuclei) -> None:
    """Nuclei that were seen before the founders were certain get names from their descendants."""
    heirs, born = rows_of(after["parent_id"], before["id"]), daughters(after["parent_id"])
    rows = np.flatnonzero((before["name"] == "") & (heirs >= 0))
    moves = np.linalg.norm(places(after[heirs[rows]]) - places(before[rows]), axis=1)
    for row in rows[moves < _FARTHEST * before["radius"][rows]]:
        name = str(after["name"][heirs[row]])
        name = sulston.mother(name) if born[heirs[row]] else name
        if name and name not in before["name"]:
            before["name"][row] = name
