"""`livelineage export`."""

from pathlib import Path
from typing import Annotated

import typer

from livelineage import export as exports
from livelineage.cli.console import say, show_notes, warn
from livelineage.store import Run


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file or folder to write.")],
    kind: Annotated[
        exports.Format | None, typer.Option("--format", help="By default, from FILE's name.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
) -> None:
    """Write a run's nuclei for other programs. The run may still be growing."""
    stored = Run(run)
    info = stored.info
    notes: list[str] = []
    count = exports.export(stored, file, kind, overwrite=overwrite, notes=notes)
    say(f"Wrote {count} nuclei to {file}")
    show_notes(notes)
    if info.state == "running":
        warn("The run has not ended: its last frames are provisional and were left out.")
    elif info.state != "finished":
        warn(f"The run ended early ({info.state}): {info.reason!r}")
    if info.skipped:
        warn(f"The sender skipped {info.skipped} frame(s), which were never tracked.")
    if info.length_unit == "pixel":
        warn("The images had no pixel size: positions and lengths are in pixels.")
    if info.time_unit == "frame":
        warn("The movie had no interval: time is counted in frames and time_s is empty.")
