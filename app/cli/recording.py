"""What `track` and `refine` show while they fill a run."""

from collections.abc import Callable

import typer

from livelineage.archive import Frames, record
from livelineage.cli.console import progress_bar, say, show_notes, warn
from livelineage.cli.signals import INTERRUPTED
from livelineage.recorder import Recorder
from livelineage.store import Run
from livelineage.tracker.results import FrameResult


def record_with_progress(
    movie: Frames, recorder: Recorder, stop_requested: Callable[[], bool]
) -> None:
    """Track to the end, or say what is kept and exit."""
    out, earlier = recorder.folder, recorder.tracked
    if recorder.resumed:
        say(f"Resuming at frame {earlier}.")
    try:
        with progress_bar() as bar:
            task = bar.add_task("", total=len(movie), completed=earlier)

            def show(result: FrameResult) -> None:
                found = f"({len(result.nuclei)} nuclei)"
                bar.update(task, advance=1, total=len(movie), description=found)
                show_notes(movie.notes)

            finished = record(movie, recorder, stop_requested, show)
    except Exception:
        if recorder.tracked:
            warn(f"The {Run(out).summary().frames} earlier frame(s) are kept in {out}.")
        raise
    show_notes(movie.notes)
    if not finished:
        warn(f"Stopped. The {recorder.tracked} frame(s) tracked so far are kept in {out}.")
        warn("Run the same command again to go on.")
        raise typer.Exit(INTERRUPTED)
