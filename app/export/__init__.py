"""Writes a run in formats that other programs read."""

from importlib import import_module
from os import PathLike
from pathlib import Path

from livelineage.errors import RunError
from livelineage.export.formats import LAYOUTS, Format, format_of
from livelineage.export.staging import staged
from livelineage.store import Run

__all__ = ["Format", "export"]


def export(
    run: Run,
    file: str | PathLike[str],
    kind: Format | str | None = None,
    *,
    overwrite: bool = False,
    notes: list[str] | None = None,
) -> int:
    """Write the run's final nuclei and return their number. The file appears only when whole.

    What the user should know about the result is added to `notes`.
    """
    from livelineage.export.job import Job  # Arrow is slow to import

    target, job = Path(file), Job(run, [] if notes is None else notes)
    if kind is None and target.match("CD*.csv") and "name" in (job.dtype.names or ()):
        kind = Format.CD
        job.notes.append("By its name, this is a table of expression. --format csv has the tracks.")
    layout = LAYOUTS[format_of(target) if kind is None else Format(kind)]
    if layout.from_images and run.info.shape is None:
        raise RunError(f"{run.folder} has no frame yet")
    module, _, name = layout.writer.partition(".")
    write = getattr(import_module(f"{__name__}.{module}"), name)
    with staged(target, layout, run.folder, job.notes, overwrite=overwrite) as partial:
        write(job, partial)
    return job.count
