"""`livelineage view`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from livelineage.cli import options
from livelineage.cli.console import say, warn
from livelineage.cli.signals import stop_requests
from livelineage.errors import RunError
from livelineage.page.address import DEFAULT_ADDRESS
from livelineage.store import Run

PageOption = Annotated[
    str | None,
    typer.Option(
        "--page",
        metavar="HOST:PORT",
        help=f"Where to serve the page; by default {DEFAULT_ADDRESS}, or a free port.",
    ),
]
NoPageOption = Annotated[bool, typer.Option("--no-page", help="Do not serve the page.")]


def view(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")],
    images: Annotated[
        str | None,
        typer.Option(metavar="INPUT", help="The run's images, if they have moved."),
    ] = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    page: PageOption = None,
) -> None:
    """Look at a run in a browser and correct it, until stopped with Ctrl-C."""
    from livelineage.page.api import Api
    from livelineage.page.saved import ImageSource, SavedImages
    from livelineage.page.server import PageServer
    from livelineage.previews import Album

    stored, source = Run(run), None
    info = stored.info
    if inputs := images or (info.images if (axes, channel, position) != (None,) * 3 else None):
        source = ImageSource([inputs], axes, channel, position)
        saved = SavedImages(Album(run), source)
        if saved.volume(info, 0, 0) is None:
            raise RunError(f"cannot show {inputs} with this run: {saved.problem}")
    with stop_requests() as stop_requested, PageServer(Api(run, source), page) as server:
        show_page(server.url)
        say("Stop with Ctrl-C. Edits are saved as they are made.")
        while not stop_requested():
            time.sleep(0.1)


def show_page(url: str) -> None:
    """Say where the page is."""
    say(f"Page: {url}", "bold")
    if "#token" in url:
        warn("Whoever has this address can read and edit runs. The connection is not encrypted.")
