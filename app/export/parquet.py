"""The CSV's table as Parquet, in full precision."""

from pathlib import Path

from pyarrow import parquet

from livelineage.export.job import Job
from livelineage.export.tables import batches, table_of


def write_parquet(job: Job, file: Path) -> None:
    """The run's record goes into the file's metadata."""
    schema = table_of(job).schema.with_metadata({"livelineage": job.info.model_dump_json()})
    repeated = ["t", "time_s", "position", "name"]
    with (
        file.open("xb") as sink,
        parquet.ParquetWriter(sink, schema, use_dictionary=repeated) as out,
    ):
        for batch in batches(table_of(job, frame) for frame in job.frames()):
            out.write_table(batch)
