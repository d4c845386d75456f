"""What the commands print."""

import logging
import os

from rich import progress
from rich.console import Console

from livelineage.acquisition.readers import Movie
from livelineage.picture import PICTURE
from livelineage.store import Run

# File names and messages are shown as they are, never read as markup.
_OUT, _ERROR = (
    Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    for stderr in (False, True)
)


def say(text: str, style: str | None = None, *, error: bool = False) -> None:
    """Print a line, even if the terminal's encoding lacks some of its characters."""
    console = _ERROR if error else _OUT
    console.print(text.encode(console.encoding, "replace").decode(console.encoding), style=style)


def warn(text: str) -> None:
    """Print something that the user should check."""
    say(text, "yellow", error=True)


class _Journal(logging.Formatter):
    """Each line starts with its syslog priority. The journal adds the time."""

    def format(self, record: logging.LogRecord) -> str:
        priority = {"DEBUG": 7, "INFO": 6, "WARNING": 4}.get(record.levelname, 3)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def show_log() -> None:
    """Print what a long-running command logs."""
    handler, stream = logging.StreamHandler(), os.fstat(2)
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_Journal() if to_journal else plain)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("livelineage").setLevel(logging.INFO)


def progress_bar() -> progress.Progress:
    """A bar over frames, on standard error."""
    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("frames {task.description}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=_ERROR,
        refresh_per_second=4,
    )


def show_notes(notes: list[str]) -> None:
    """Print notes and take them off their list, which may get more."""
    while notes:
        warn(notes.pop(0))


def show_movie(movie: Movie) -> None:
    """Say how the input was understood."""
    info = movie.info
    text = f"Movie: {len(movie)} frame(s) of {' x '.join(map(str, movie.shape))}"
    if info.voxel_size and info.calibrated:
        text += f", voxel size {' x '.join(f'{size:g}' for size in info.voxel_size)} um"
    if info.interval_s:
        text += f", every {info.interval_s:g} s"
    say(text + (", and growing" if movie.watch else ""))
    show_notes(movie.notes)
    if info.voxel_size and not info.calibrated:
        warn(
            f"No pixel size, only that planes are {info.voxel_size[0]:g} pixels apart: positions "
            "and lengths are in pixels. Pass --voxel-size Z Y X for um."
        )
    if not info.voxel_size:
        warn("No pixel size: positions and lengths are in pixels. Pass --voxel-size 1 Y X for um.")
    if not movie.timed:
        warn("No interval: time is counted in frames. Pass --interval for seconds.")


def show_run(run: Run) -> None:
    """Sum up a run that has ended."""
    summary = run.summary()
    say(f"Tracked {summary.frames} frame(s) into {run.folder}", "bold")
    say(f"  Nuclei:    {summary.first_count} at the start, {summary.last_count} at the end")
    if later := summary.nuclei - summary.first_count:
        say(f"  Linked:    {summary.linked / later:.1%} to the frame before")
    say(f"  Divisions: {summary.divisions}")
    if (run.folder / PICTURE).exists():
        say(f"  Picture:   {run.folder / PICTURE}")
    if not summary.nuclei:
        warn("No nuclei were found. Check the channel, the voxel size and the picture.")
