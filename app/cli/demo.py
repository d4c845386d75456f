"""`livelineage demo`."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from livelineage import tracker
from livelineage.acquisition import Frame, Sender
from livelineage.cli import options
from livelineage.cli.console import say, show_run
from livelineage.cli.replay import stream
from livelineage.config import Config
from livelineage.server import Server
from livelineage.store import Run


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Each demo lands in a new folder under DIR.")
    ] = Path("livelineage-demo"),
    frames: Annotated[int, typer.Option(min=1, max=200, help="Length of the movie.")] = 40,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another embryo.")] = 0,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Stream a simulated embryo to a server and draw its tracks."""
    from livelineage.acquisition.simulation import demo_movie

    movie = demo_movie(seed=seed, frames=frames)
    parents = []

    def images() -> Iterator[Frame]:
        for image, truth in movie:
            parents.append(truth["parent_id"])
            yield Frame(image)

    chosen = options.open_device(device)
    tracker.warm_up(chosen)
    name = next(f"run-{n}" for n in count(1) if not (out / f"run-{n}").exists())
    with Server(out, "tcp://127.0.0.1:*", Config(), chosen) as server:
        say(f"Streaming a simulated embryo to the server on {server.endpoint}")
        with Sender(
            server.endpoint, name=name, voxel_size=movie.voxel_size, interval_s=movie.interval_s
        ) as sender:
            stream(images(), len(movie), sender)

    show_run(Run(out / name))
    linked = np.concatenate([ids[ids >= 0] for ids in parents])
    say(
        f"The simulated embryo really had {len(parents[0])} nuclei at the start, "
        f"{len(parents[-1])} at the end and {len(linked) - len(np.unique(linked))} divisions."
    )
