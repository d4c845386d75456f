"""`livelineage track`."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from livelineage.acquisition.readers import Movie, open_movie
from livelineage.acquisition.stream import Frame, checksum, explain
from livelineage.cli import options
from livelineage.cli.console import progress_bar, say, show_movie, show_run, warn
from livelineage.cli.signals import INTERRUPTED, stop_requests
from livelineage.errors import RunError
from livelineage.recorder import Recorder
from livelineage.store import Run


def track(
    inputs: options.Inputs,
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new folder, or a run to resume.")],
    voxel_size: options.VoxelSize = None,
    interval: options.Interval = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    preset: options.PresetName = None,
    config: options.ConfigPath = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Track a movie that is on disk."""
    settings = options.read_config(config, preset)
    movie = open_movie(inputs, voxel_size, interval, axes, channel, position)
    show_movie(movie)
    chosen = options.open_device(device)
    with stop_requests() as stop_requested:
        recorder = Recorder(out, movie.info, settings, chosen, key=f"{checksum(movie[0])}")
        frames = iter(movie)
        if recorder.resumed:
            _catch_up(frames, recorder, stop_requested)
        try:
            _feed(frames, movie, recorder, stop_requested)
        except Exception as error:
            try:
                recorder.close("failed", explain(error))
            finally:
                if recorder.tracked:
                    warn(f"The {Run(out).summary().frames} earlier frame(s) are kept in {out}.")
            raise
        if recorder.tracked < len(movie):
            recorder.close("interrupted", "stopped by a signal")
            warn(f"Stopped. The {recorder.tracked} frame(s) tracked so far are kept in {out}.")
            warn("Run the same command again to go on.")
            raise typer.Exit(INTERRUPTED)
        recorder.close("finished")
    show_run(Run(out))


def _catch_up(
    frames: Iterator[Frame], recorder: Recorder, stop_requested: Callable[[], bool]
) -> None:
    """Read past the frames that were tracked before, making sure that they are the same."""
    say(f"Resuming at frame {recorder.tracked}.")
    try:
        total = 0
        for frame in islice(frames, recorder.tracked):
            if stop_requested():
                raise typer.Exit(INTERRUPTED)
            total = checksum(frame, total)
        if total != recorder.progress.checksum:
            raise RunError(
                f"{recorder.folder} already exists, and cannot be resumed since the input's "
                f"first {recorder.tracked} frame(s) have changed; choose another name"
            )
    except BaseException:
        recorder.leave()
        raise


def _feed(
    frames: Iterator[Frame], movie: Movie, recorder: Recorder, stop_requested: Callable[[], bool]
) -> None:
    with progress_bar() as bar:
        task = bar.add_task("", total=len(movie), completed=recorder.tracked)
        upcoming = next(frames, None)
        while (frame := upcoming) is not None and not stop_requested():
            try:
                with recorder.stage("read"):
                    upcoming = next(frames, None)
            except Exception:
                recorder.add(frame)  # the frame before a damaged one is kept too
                raise
            result = recorder.add(frame, upcoming)
            recorder.save_if_due()
            bar.update(task, advance=1, description=f"({len(result.nuclei)} nuclei)")
