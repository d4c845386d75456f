"""`livelineage serve`."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from livelineage import tracker
from livelineage.acquisition.protocol import DEFAULT_ENDPOINT
from livelineage.cli import options
from livelineage.cli.console import say, show_log, warn
from livelineage.cli.signals import stop_requests
from livelineage.errors import RunError
from livelineage.server import Server


def serve(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each run lands in DIR/<name>.")],
    listen: Annotated[
        str, typer.Option(metavar="ENDPOINT", help="Where to listen; port * takes a free one.")
    ] = DEFAULT_ENDPOINT,
    preset: options.PresetName = None,
    config: options.ConfigPath = None,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Track movies as microscopes send them, until stopped with Ctrl-C."""
    settings = options.read_config(config, preset)
    _check_writable(out)
    chosen = options.open_device(device)
    show_log()
    with stop_requests() as stop_requested, Server(out, listen, settings, chosen) as server:
        say(f"Listening on {server.endpoint}", "bold")
        if not server.endpoint.startswith(("tcp://127.", "tcp://[::1]", "ipc://")):
            warn("Anyone who can reach this address can start runs: there is no authentication.")
        tracker.warm_up(chosen)
        say("Ready.")
        while not stop_requested():
            time.sleep(0.1)


def _check_writable(out: Path) -> None:
    """Fail now rather than when the experiment starts."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise RunError(f"cannot write to {out}: {error.strerror}; pass another --out") from None
