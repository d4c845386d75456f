"""One row for each nucleus and frame."""

import io
from collections.abc import Iterable, Sequence
from csv import writer
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from livelineage.acquisition.stream import intensity_column
from livelineage.store import FrameRecord

# Scripts rely on this order: new columns go at the end.
COLUMNS = (
    "id", "parent_id", "t", "z", "y", "x", "track_id", "confidence", "time_s", "position",
    "z_voxel", "y_voxel", "x_voxel", "radius", "axial_radius", "intensity", "interpolated",
    "division_confidence", "divides_soon",
)  # fmt: skip
_DECIMALS = 4


def write_csv(frames: Iterable[FrameRecord], channels: Sequence[str], sink: BinaryIO) -> int:
    """Stream frames to an open file, and return the number of rows."""
    frames = iter(frames)
    first = next(frames, None)
    named = first is not None and "name" in (first.nuclei.dtype.names or ())
    columns = [*COLUMNS, *map(intensity_column, channels), *named * ("name", "name_confidence")]
    header = io.StringIO()
    writer(header, lineterminator="\n").writerow(columns)  # Arrow would quote every name
    sink.write(header.getvalue().encode())
    count = 0
    for frame in chain(filter(None, [first]), frames):
        table = pa.table({name: _column(frame, name) for name in columns})
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False, batch_size=2**14))
        count += len(frame.nuclei)
    return count


def _column(frame: FrameRecord, name: str) -> pa.Array:
    if name == "time_s":
        seconds = None if frame.time_s is None else round(frame.time_s, 6)
        return pa.repeat(pa.scalar(seconds, pa.float64()), len(frame.nuclei))
    if name == "position":
        return pa.repeat(frame.position, len(frame.nuclei))
    values = frame.nuclei[name]
    if name == "name":
        return pa.array(values, mask=values == "")
    if name.startswith("intensity"):  # images come on any scale, so keep digits, not decimals
        return pa.array(values.astype(np.float32), from_pandas=True)  # NaN is left empty
    if values.dtype.kind == "f":
        return pa.array(values.round(_DECIMALS) + 0.0)  # adding 0 turns -0 into 0
    return pa.array(values.astype(np.int64))
