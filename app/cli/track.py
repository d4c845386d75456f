"""`livelineage track`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livelineage.acquisition.readers import open_movie
from livelineage.archive import key_of
from livelineage.cli import options
from livelineage.cli.console import say, show_movie, show_run, warn
from livelineage.cli.recording import record_with_progress
from livelineage.cli.signals import INTERRUPTED, stop_requests
from livelineage.cluster.connection import Archive, connect
from livelineage.config import Config
from livelineage.errors import ConfigError, RunError
from livelineage.recorder import Recorder
from livelineage.store import Run

if TYPE_CHECKING:
    from distributed import Client


def track(
    inputs: options.Inputs,
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new folder, or a run to resume.")],
    voxel_size: options.VoxelSize = None,
    interval: options.Interval = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    watch: options.Watching = False,
    idle: options.Idle = None,
    masks: options.Masks = False,
    preset: options.PresetName = None,
    config: options.ConfigPath = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler, to share the positions or frames."),
    ] = None,
) -> None:
    """Track a movie that is on disk."""
    if (tgmm := options.tgmm_input(inputs)) and config:
        warn(f"The settings are those of {config}; {tgmm.name} only says what the images are.")
    settings = options.read_config(config or tgmm, preset, masks=masks)
    if cluster is not None and (watch or idle):
        raise ConfigError("--cluster is for a movie that is complete, so not for --watch")
    watching = options.watch_for(watch, idle)
    movie = open_movie(inputs, voxel_size, interval, axes, channel, position, watching)
    with ExitStack() as running:
        workers = None
        if cluster is not None:
            client = running.enter_context(connect(cluster))
            paths = tuple(str(Path(each).expanduser().absolute()) for each in inputs)
            archive = Archive(paths, voxel_size, interval, axes, channel, position)
            if position is None and movie.positions > 1:
                movie.notes[:] = [note for note in movie.notes if "--position" not in note]
                show_movie(movie)
                _spread(client, archive, movie.positions, out, settings, device)
                return
            if device == options.DeviceName.CUDA:
                raise ConfigError("a cluster segments one position's frames on CPUs, not on cuda")
            from livelineage.cluster.frames import Workers

            workers, device = Workers(client, archive, len(movie)), options.DeviceName.CPU
        show_movie(movie)
        movie.read_early()  # beside the loading of the kernels
        chosen = options.open_device(device)
        stop_requested = running.enter_context(stop_requests())
        if watching:
            watching.stop_requested = stop_requested
        recorder = Recorder(out, movie.info, settings, chosen, key=key_of(movie), lookahead=workers)
        record_with_progress(movie, recorder, stop_requested)
    if workers:
        say(f"The cluster segmented {workers.taken} frame(s).")
    show_run(Run(out))


def _spread(
    client: "Client", archive: Archive, count: int, out: Path, config: Config, device: str
) -> None:
    from livelineage.cluster.positions import run_folder, track_positions

    say(f"Tracking {count} positions on {len(client.nthreads())} worker(s) into {out}", "bold")
    faults = 0
    with stop_requests() as stop_requested:
        ended = track_positions(client, archive, count, out, config, str(device), stop_requested)
        for position, fault in ended:
            if fault:
                faults += 1
                warn(f"Position {position}: {fault}")
            else:
                show_run(Run(run_folder(out, position)))
    if faults:
        text = f"{faults} of {count} positions are unfinished; the same command goes on with them"
        if not stop_requested():
            raise RunError(text)
        warn(text)
        raise typer.Exit(INTERRUPTED)
