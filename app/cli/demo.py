"""`livelineage demo`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
import tifffile
import typer

from livelineage import tracker
from livelineage.acquisition import Frame, Sender
from livelineage.cli import options
from livelineage.cli.console import say, show_run
from livelineage.cli.replay import stream
from livelineage.cli.signals import stop_requests
from livelineage.cli.view import NoPageOption, PageOption, linger, page_beside
from livelineage.config import Config
from livelineage.server import Server
from livelineage.store import Run


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Each demo lands in a new folder under DIR.")
    ] = Path("livelineage-demo"),
    frames: Annotated[int, typer.Option(min=1, max=200, help="Length of the movie.")] = 40,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another embryo.")] = 0,
    page: PageOption = None,
    no_page: NoPageOption = False,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Stream a simulated embryo to a server, and show its tracks in the page."""
    from livelineage.acquisition.simulation import demo_movie

    movie = demo_movie(seed=seed, frames=frames)
    name = next(f"run-{n}" for n in count(1) if not any(out.glob(f"*-{n}")))
    saved, parents = out.absolute() / name.replace("run", "images"), []

    def images() -> Iterator[Frame]:
        saved.mkdir(parents=True)
        for t, (image, truth) in enumerate(movie):
            parents.append(truth["parent_id"])
            tifffile.imwrite(saved / f"t{t:03}.tif", image, imagej=True, metadata={"axes": "ZYX"})
            yield Frame(image)

    chosen = options.open_device(device)
    with ExitStack() as running:
        server = running.enter_context(Server(out, "tcp://127.0.0.1:*", Config(), chosen))
        if not no_page:
            running.enter_context(page_beside(server, out, page))
        tracker.warm_up(chosen)
        say(f"Streaming a simulated embryo to the server on {server.endpoint}")
        with Sender(
            server.endpoint,
            name=name,
            voxel_size=movie.voxel_size,
            interval_s=movie.interval_s,
            images=str(saved),
        ) as sender:
            stream(images(), len(movie), sender)

        show_run(Run(out / name))
        linked = np.concatenate([ids[ids >= 0] for ids in parents])
        say(
            f"The simulated embryo really had {len(parents[0])} nuclei at the start, "
            f"{len(parents[-1])} at the end and {len(linked) - len(np.unique(linked))} divisions."
        )
        if no_page or not (sys.stdin.isatty() and sys.stdout.isatty()):  # a script goes on
            say(f"To look at it: livelineage view {out / name}")
            return
        with stop_requests() as stop_requested:
            linger(stop_requested)
