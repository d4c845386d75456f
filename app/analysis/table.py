"""The features as a table, in memory or in a file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from livelineage.analysis.features import Measures
from livelineage.export.csv import inert


def to_arrow(measures: Measures) -> pa.Table:
    """A row for each track, with null where a feature does not apply, and the units."""
    columns = {name: pa.array(values, from_pandas=True) for name, values in measures.table.items()}
    for name in ("length_unit", "time_unit"):
        columns[name] = pa.repeat(getattr(measures.info, name), len(columns["fate"]))
    return pa.table(columns)


def write_table(measures: Measures, file: Path, *, as_parquet: bool = False) -> None:
    """CSV has four decimals, or single precision for grey levels."""
    table = to_arrow(measures)
    if as_parquet:
        parquet.write_table(table, file)
        return
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, values in columns.items():
        if name.startswith("mean_"):
            columns[name] = values.cast(pa.float32())
        elif pa.types.is_floating(values.type):
            columns[name] = pc.add(pc.round(values.cast(pa.float64()), 4), 0.0)  # no -0
        elif name == "name":
            columns[name] = inert(values)
    csv.write_csv(pa.table(columns), file)
