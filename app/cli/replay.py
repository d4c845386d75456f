"""`livelineage replay`."""

import re
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from livelineage.acquisition import Frame, Sender
from livelineage.acquisition.readers import Movie, open_movie
from livelineage.acquisition.stream import MAX_FRAME_BYTES, checksum
from livelineage.cli import options
from livelineage.cli.console import progress_bar, say, show_movie, show_notes, warn

_AHEAD = 2  # frames queued beyond the one being tracked, so that the server never idles


def replay(
    inputs: options.Inputs,
    to: Annotated[str, typer.Option(metavar="ENDPOINT", help="Where the server listens.")],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The run's name; by default the input's."),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="VOLUMES_PER_SECOND", min=1e-6, help="Send no faster than this."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="Give up on a server this silent.")
    ] = 20,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From `livelineage keys`; needed beyond loopback."),
    ] = None,
    voxel_size: options.VoxelSize = None,
    interval: options.Interval = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    watch: options.Watching = False,
    idle: options.Idle = None,
) -> None:
    """Send a movie that is on disk to a server, as a microscope would."""
    watching = options.watch_for(watch, idle)
    movie = open_movie(inputs, voxel_size, interval, axes, channel, position, watching)
    show_movie(movie)
    if tgmm := options.tgmm_input(inputs):
        warn(f"The tracking settings in {tgmm.name} have effect only as the server's --config.")
    if name is None:
        name = re.sub(r"[^\w-]+", "_", Path(movie.info.images or "").stem)[:100].strip("-") or "run"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Sender(
        to,
        name=name,
        key=key,
        resume=f"replay {checksum(movie[0])}",
        reload=movie.__getitem__,
        memory_limit=2 * _AHEAD * MAX_FRAME_BYTES,  # waiting for the server is what bounds it
        timeout_s=timeout,
        **movie.info.model_dump(),
    ) as sender:
        sender.wait()
        if first := sender.received:
            say(f"Resuming at frame {first}.")
        sender.owe(first)
        stream(_noted(movie, first), None if watching else len(movie), sender, rate)
    say(f"The server has finished run {name}: {sender.tracked} frame(s).", "bold")


def _noted(movie: Movie, first: int) -> Iterator[Frame]:
    for frame in movie.frames(first):
        show_notes(movie.notes)
        yield frame
    show_notes(movie.notes)


def stream(
    frames: Iterable[Frame], count: int | None, sender: Sender, rate: float | None = None
) -> None:
    """Send frames as fast as the server tracks them, or at `rate` a second if that is slower."""
    sender.wait()
    began = time.monotonic()
    with progress_bar() as bar:
        task = bar.add_task("", total=count)
        for index, frame in enumerate(frames):
            if rate:
                time.sleep(max(0, began + index / rate - time.monotonic()))
            sender.wait(backlog=_AHEAD)
            sender.send(frame.image, frame.time_s, frame.offset_um, frame.channels, copy=False)
            bar.update(task, completed=sender.tracked)
        sender.wait()
        bar.update(task, completed=sender.tracked)
