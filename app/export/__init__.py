"""Writes a run in formats that other programs read."""

import os
from enum import StrEnum
from pathlib import Path

from livelineage.errors import RunError
from livelineage.store import Run
from livelineage.store.schema import DATABASE


class Format(StrEnum):
    """The formats, each named like its file suffix."""

    CSV = "csv"


def export(run: Run, file: Path, kind: Format | None = None, *, overwrite: bool = False) -> int:
    """Write the run's final nuclei and return their number. The file appears only when whole."""
    from livelineage.export.csv import write_csv  # Arrow is slow to import

    if kind is None and file.suffix.lower() != f".{Format.CSV}":
        raise RunError(f"cannot tell the format of {file}; name it *.csv or pass --format csv")
    if file.exists() and not file.is_file():
        raise RunError(f"{file} is not a regular file")
    if file.exists() and not overwrite:
        raise RunError(f"{file} already exists; pass --overwrite to replace it")
    if file.name.startswith(DATABASE):
        raise RunError(f"{file} is named like a run's database; choose another name")
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as sink:
            count = write_csv(run.frames(), run.info.channels, sink)
        partial.replace(file)
    except OSError as error:
        raise RunError(f"cannot write {file}: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()
    return count
