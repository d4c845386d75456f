"""`livelineage serve`."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from livelineage import tracker
from livelineage.acquisition.protocol import DEFAULT_ENDPOINT
from livelineage.cli import options
from livelineage.cli.console import say, show_log
from livelineage.cli.signals import stop_requests
from livelineage.cli.view import NoPageOption, PageOption, page_beside
from livelineage.errors import RunError
from livelineage.server import Server
from livelineage.server.watchdog import Watchdog
from livelineage.tracker.settings import Settings


def serve(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each run lands in DIR/<name>.")],
    listen: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where to listen; port * takes a free one.")
    ] = DEFAULT_ENDPOINT,
    keys: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="From `livelineage keys`; needed beyond loopback."),
    ] = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=0, max=65535, help="Serve Prometheus metrics on loopback."
        ),
    ] = None,
    page: PageOption = None,
    no_page: NoPageOption = False,
    masks: options.Masks = False,
    preset: options.PresetName = None,
    config: options.ConfigPath = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Track movies as microscopes send them, until stopped with Ctrl-C."""
    settings = options.read_config(config, preset, masks=masks)
    _check_writable(out)
    chosen = options.open_device(device)
    show_log()
    watchdog = Watchdog()
    with ExitStack() as running:
        stop_requested = running.enter_context(stop_requests())
        server = running.enter_context(Server(out, listen, settings, chosen, keys=keys))
        if metrics_port is not None:
            from livelineage.server.metrics import serve_metrics

            say(f"Metrics on {running.enter_context(serve_metrics(server, metrics_port))}")
        if not no_page:
            running.enter_context(page_beside(server, out, page))
        say(f"Listening on {server.endpoint}", "bold")
        sampling = Settings(window=settings.settings.window)  # without the crop
        for each in server.devices:
            tracker.warm_up(each, settings=sampling, preset=settings.preset, masks=settings.masks)
        say("Ready.")
        watchdog.tell("READY=1")
        while not stop_requested():
            if not server.alive:
                raise RunError("the server has failed; start it again, and its runs will resume")
            watchdog.feed(server.stalled_s)
            time.sleep(0.1)
        watchdog.tell("STOPPING=1")


def _check_writable(out: Path) -> None:
    """Fail now rather than when the experiment starts."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise RunError(f"cannot write to {out}: {error.strerror}; pass another --out") from None
