"""One row for each nucleus and frame."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from csv import writer
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from livelineage.export.job import Integers, Job
from livelineage.export.tables import table_of
from livelineage.store import FrameRecord

_DECIMALS = 4


def write_csv(job: Job, file: Path) -> None:
    """Write the table."""
    with csv_table(job, file) as table:
        for frame in job.frames():
            table.add(frame)


class CsvTable:
    """Takes a frame at a time. The `extra` columns come last."""

    def __init__(self, job: Job, sink: BinaryIO, extra: Sequence[str]) -> None:
        self._job, self._sink, header = job, sink, io.StringIO()
        writer(header, lineterminator="\n").writerow([*job.columns, *extra])  # Arrow quotes all
        sink.write(header.getvalue().encode())

    def add(self, frame: FrameRecord, *extra: Integers) -> None:
        """Append a frame's rows."""
        table = table_of(self._job, frame)
        columns = [*map(_shown, table.column_names, table.columns), *extra]
        rows = pa.table(columns, names=[str(index) for index in range(len(columns))])
        csv.write_csv(rows, self._sink, csv.WriteOptions(include_header=False, batch_size=2**14))


@contextmanager
def csv_table(job: Job, file: Path, *extra: str) -> Iterator[CsvTable]:
    """A new file."""
    with file.open("xb") as sink:
        yield CsvTable(job, sink, extra)


def inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    return compute.replace_substring_regex(text, r"^(\s*[=+\-@]|[\t\r])", r"'\1")


def _shown(name: str, values: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_string(values.type):
        return compute.if_else(compute.equal(values, ""), None, inert(values))
    if not pa.types.is_floating(values.type):
        return values.cast(pa.int64())
    if name.startswith("intensity"):  # images come on any scale, so keep digits, not decimals
        return values.cast(pa.float32(), safe=False)
    rounded = np.round(values.to_numpy(), 6 if name == "time_s" else _DECIMALS)
    return pa.array(rounded + 0.0, from_pandas=True)  # adding 0 turns -0 into 0
