"""The `livelineage` command. Each subcommand imports the heavy libraries that it needs itself."""

import atexit
import gc
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from livelineage.acquisition import SenderError
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.tiff import InputError
from livelineage.cli.acquire import acquire
from livelineage.cli.analyse import evaluate, measure, report
from livelineage.cli.calibrate import calibrate
from livelineage.cli.console import say
from livelineage.cli.demo import demo
from livelineage.cli.export import export
from livelineage.cli.keys import keys
from livelineage.cli.replay import replay
from livelineage.cli.serve import serve
from livelineage.cli.track import track
from livelineage.cli.view import view
from livelineage.errors import ConfigError, RunError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    track,
    serve,
    keys,
    replay,
    acquire,
    calibrate,
    view,
    export,
    evaluate,
    measure,
    report,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"livelineage {version('livelineage')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Track fluorescent nuclei and their lineage while the microscope images them."""


def main() -> None:
    """Run the command line."""
    # What tifffile logs about a damaged file is reported once, as an error naming the frame.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    # Loading the kernels makes many objects and little garbage, and the last sweep frees nothing.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="livelineage")
    except (ConfigError, InputError, MicroscopeError, RunError, SenderError, OSError) as error:
        say(f"Error: {error}", "bold red", error=True)
        sys.exit(1)
