"""`livelineage view`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from livelineage.cli import options
from livelineage.cli.console import say, warn
from livelineage.cli.signals import stop_requests
from livelineage.errors import RunError
from livelineage.images import ImageSource, RunImages
from livelineage.page.address import DEFAULT_ADDRESS
from livelineage.page.process import live_page
from livelineage.server import Server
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
    images: options.MovedImages = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    page: PageOption = None,
) -> None:
    """Look at a run in a browser and correct it, until stopped with Ctrl-C."""
    from livelineage.page.api import Api
    from livelineage.page.server import PageServer

    stored, source = Run(run), ImageSource([images] if images else [], axes, channel, position)
    if source != ImageSource([]):  # what the user asks for must work
        with RunImages(stored, source) as saved:
            saved[0]
    with stop_requests() as stop_requested, PageServer(Api(run, source), page) as server:
        _show_page(server.url)
        linger(stop_requested)


def linger(stop_requested: Callable[[], bool]) -> None:
    """Keep the page open."""
    say("The page stays open until Ctrl-C. Edits are saved as they are made.")
    while not stop_requested():
        time.sleep(0.1)


@contextmanager
def page_beside(server: Server, out: Path, address: str | None) -> Iterator[None]:
    """Serve the page for the runs of a server."""

    def backlogs() -> dict[str, int]:
        return {status.name: status.waiting for status in server.statuses() if status.open}

    with ExitStack() as running:
        try:
            _show_page(running.enter_context(live_page(out, address, backlogs)))
        except (RunError, OSError) as error:
            if address is not None:
                raise
            warn(f"Tracking goes on without the page: {error}")
        yield


def _show_page(url: str) -> None:
    """Say where the page is."""
    say(f"Page: {url}", "bold")
    if "#token" in url:
        warn("Whoever has this address can read and edit runs. The connection is not encrypted.")
