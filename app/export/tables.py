"""A run as Arrow tables, a data frame or a napari layer."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from livelineage.export.job import Job
from livelineage.store import FrameRecord, Run

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 2**18


def table_of(job: Job, frame: FrameRecord | None = None) -> pa.Table:
    """A frame's rows in full precision, with NaN as null. Without a frame, no rows."""
    nuclei = frame.nuclei if frame else np.empty(0, job.dtype)
    shared = {
        "time_s": pa.scalar(frame and frame.time_s, pa.float64()),
        "position": pa.scalar(frame and frame.position, pa.int64()),
    }
    return pa.table(
        {
            name: pa.repeat(shared[name], len(nuclei))
            if name in shared
            else pa.array(np.ascontiguousarray(nuclei[name]), from_pandas=True)
            for name in job.columns
        }
    )


def batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, `BATCH_ROWS` at a time."""
    held: list[pa.Table] = []
    count = 0
    for table in tables:
        held.append(table)
        count += len(table)
        while count >= BATCH_ROWS:
            joined = pa.concat_tables(held)
            yield joined[:BATCH_ROWS]
            held, count = [joined[BATCH_ROWS:]], count - BATCH_ROWS
    if count:
        yield pa.concat_tables(held)


def data_frame(run: Run | str | PathLike[str]) -> "pd.DataFrame":
    """All final nuclei, with the CSV's columns."""
    job = _job(run)
    return _frame_of([table_of(job), *(table_of(job, frame) for frame in job.frames())])


def napari_tracks(run: Run | str | PathLike[str], *, voxels: bool = False) -> dict[str, Any]:
    """The arguments of a tracks layer: `viewer.add_tracks(**napari_tracks(run))`.

    Positions are in micrometres, or with `voxels` in those of each frame's own image.
    """
    job, graph = _job(run), dict[int, list[int]]()
    tables = [table_of(job).append_column("label", pa.array([], pa.int64()))]
    for linked in job.linked():
        tables.append(table_of(job, linked.frame).append_column("label", pa.array(linked.labels)))
        born = linked.begins & (linked.parents >= 0)
        mothers = linked.parent_labels[born, None].tolist()
        graph.update(zip(linked.labels[born].tolist(), mothers, strict=True))
    rows = _frame_of(tables).sort_values(["label", "t"], ignore_index=True)
    axes = "yx" if job.info.shape and len(job.info.shape) == 2 else "zyx"
    places = [f"{axis}_voxel" if voxels else axis for axis in axes]
    # napari colours by any feature, and keeps `track_id` for its own numbers.
    features = rows.drop(columns="label").rename(columns={"track_id": "first_id"})
    return {
        "data": rows[["label", "t", *places]].to_numpy(float),
        "graph": graph,
        "features": features,
        "name": job.run.folder.resolve().name,
    }


def _job(run: Run | str | PathLike[str]) -> Job:
    return Job(run if isinstance(run, Run) else Run(run), [])


def _frame_of(tables: list[pa.Table]) -> "pd.DataFrame":
    return pa.concat_tables(tables).to_pandas()
