"""`livelineage track`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from livelineage.acquisition.stream import explain
from livelineage.acquisition.tiff import TiffMovie
from livelineage.cli import options
from livelineage.cli.console import progress_bar, show_movie, show_run, warn
from livelineage.cli.signals import INTERRUPTED, stop_requests
from livelineage.recorder import Recorder
from livelineage.store import Run


def track(
    inputs: options.Inputs,
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new folder for the run.")],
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
    movie = TiffMovie(inputs, voxel_size, interval, axes, channel, position)
    show_movie(movie)
    chosen = options.open_device(device)
    with stop_requests() as stop_requested:
        recorder = Recorder(out, movie.info, settings, chosen)
        try:
            _feed(movie, recorder, stop_requested)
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
            raise typer.Exit(INTERRUPTED)
        recorder.close("finished")
    show_run(Run(out))


def _feed(movie: TiffMovie, recorder: Recorder, stop_requested: Callable[[], bool]) -> None:
    with progress_bar() as bar:
        task = bar.add_task("", total=len(movie))
        frames = iter(movie)
        upcoming = next(frames, None)
        while (frame := upcoming) is not None and not stop_requested():
            try:
                with recorder.stage("read"):
                    upcoming = next(frames, None)
            except Exception:
                recorder.add(frame)  # the frame before a damaged one is kept too
                raise
            result = recorder.add(frame, upcoming)
            bar.update(task, advance=1, description=f"({len(result.nuclei)} nuclei)")
